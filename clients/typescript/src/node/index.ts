/** The client in Node: gRPC over HTTP/2, and OpenSSL on the calling thread. */
import { readFile } from "node:fs/promises";

import { type Client, type ClientOptions, connectWith } from "../client.js";
import { LocalEngine } from "../engine.js";
import { InputError } from "../errors.js";
import type { Platform } from "../platform.js";
import { grpcConnection } from "./connection.js";
import { primitives } from "./primitives.js";

export * from "../core.js";
export { primitives };

export interface ConnectOptions extends ClientOptions {
  /** The deployment's CA certificate, in PEM. Without it, the public authorities are trusted. */
  ca?: string | Uint8Array;
}

async function readToken(path: string | URL): Promise<string> {
  return readFile(path, "utf8").catch((error: unknown) => {
    // The path is left out, since it may be a secret that was given by mistake.
    const code = (error as NodeJS.ErrnoException).code ?? "unknown";
    throw new InputError(`Cannot read the token file (${code}).`, "Pass a token's path, or its text.");
  });
}

/** Connects to the model-store at HOST:PORT. */
export async function connect(address: string, options: ConnectOptions = {}): Promise<Client> {
  const ca = options.ca === undefined ? undefined : Buffer.from(options.ca);
  if (ca && !ca.includes("-----BEGIN"))
    throw new InputError("`ca` is not a PEM certificate.", "Pass the contents of the CA file, not its path.");
  const platform: Platform = {
    viaGateway: false,
    connect: (replica) => grpcConnection(replica, ca),
    createEngine: (token) => new LocalEngine(primitives, token),
    readToken,
  };
  return connectWith(platform, address, options);
}
