import { setTimeout as sleep } from "node:timers/promises";

import type { DescService } from "@bufbuild/protobuf";
import { type Client, Code, ConnectError, createClient } from "@connectrpc/connect";
import { createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";

import { InputError, VeilError } from "./errors.js";
import { translate } from "./status.js";

export interface EndpointOptions {
  /** The deployment's CA certificate, in PEM. Without it, the public authorities are trusted. */
  ca?: string | Uint8Array;
  /** How long to retry while a service is BUSY. 300 by default. */
  busySeconds?: number;
  /** How long to retry while a service that has answered before is UNREACHABLE. 30 by default. */
  restartSeconds?: number;
}

const MAX_MESSAGE_BYTES = 16 << 20;
const CONNECT_TIMEOUT_MS = 5000;
const FIRST_CONTACT_SECONDS = 1;
const FIRST_PAUSE_MS = 25;
const LONGEST_PAUSE_MS = 2000;

function urlOf(address: string): string {
  if (!/^(?:[\w.-]+|\[[\da-f:.]+\]):\d+$/i.test(address) || !URL.canParse(`https://${address}`)) {
    throw new InputError(
      "The address is not HOST:PORT.",
      "Leave out any scheme or path, as in veilml.example.org:7440.",
    );
  }
  return `https://${address}`;
}

/** A silent host would otherwise hold a call until its own, much later, deadline. */
async function dial(manager: Http2SessionManager): Promise<void> {
  if (!["closed", "connecting", "error"].includes(manager.state())) return;
  const timer = setTimeout(() => {
    manager.abort(new ConnectError("no answer", Code.Unavailable));
  }, CONNECT_TIMEOUT_MS);
  const state = await manager.connect();
  clearTimeout(timer);
  if (state === "error") throw ConnectError.from(manager.error(), Code.Unavailable);
}

/** One service over TLS, with retries. Of several addresses, the next is tried when one is unreachable. */
export class Endpoint<Service extends DescService> {
  readonly #name: string;
  readonly #options: EndpointOptions;
  readonly #replicas: { manager: Http2SessionManager; stub: Client<Service> }[];
  #current = 0;
  #answered = false;
  #closed = false;

  constructor(service: Service, role: string, addresses: string, options: EndpointOptions) {
    this.#name = `the ${role} at ${addresses}`;
    this.#options = options;
    const ca = options.ca === undefined ? undefined : Buffer.from(options.ca);
    if (ca && !ca.includes("-----BEGIN")) {
      throw new InputError(
        "`ca` is not a PEM certificate.",
        "Pass the contents of the CA file, not its path.",
      );
    }
    this.#replicas = addresses.split(",").map((address) => {
      const baseUrl = urlOf(address.trim());
      const manager = new Http2SessionManager(
        baseUrl,
        { pingIntervalMs: 20_000, pingTimeoutMs: 10_000 },
        { ca },
      );
      const transport = createGrpcTransport({
        baseUrl,
        sessionManager: manager,
        readMaxBytes: MAX_MESSAGE_BYTES,
        acceptCompression: [],
      });
      return { manager, stub: createClient(service, transport) };
    });
  }

  /** Runs `action` until it ends in anything but BUSY or UNREACHABLE, or patience runs out. */
  async call<Result>(
    action: (stub: Client<Service>) => Promise<Result>,
    signal?: AbortSignal,
  ): Promise<Result> {
    const since = new Map<string, number>();
    for (let pause = FIRST_PAUSE_MS; ; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
      signal?.throwIfAborted();
      if (this.#closed) throw new InputError("The client is closed.", "Connect again.");
      const replica = this.#current;
      try {
        await dial(this.#replicas[replica].manager);
        const result = await action(this.#replicas[replica].stub);
        this.#answered = true;
        return result;
      } catch (thrown) {
        signal?.throwIfAborted();
        const error = thrown instanceof ConnectError ? translate(thrown, this.#name) : thrown;
        if (!(error instanceof VeilError)) throw error;
        if (error.reason === "UNREACHABLE") this.#current = (replica + 1) % this.#replicas.length;
        const first = since.get(error.reason) ?? performance.now();
        since.set(error.reason, first);
        if (performance.now() - first >= 1000 * this.#patience(error)) throw error;
      }
      // An abort ends the pause early, and is thrown at the top of the loop.
      await sleep(pause * (0.5 + Math.random() / 2), undefined, { signal }).catch(() => undefined);
    }
  }

  close(): void {
    this.#closed = true;
    for (const { manager } of this.#replicas) manager.abort();
  }

  #patience({ reason }: VeilError): number {
    const { busySeconds = 300, restartSeconds = 30 } = this.#options;
    if (reason === "UNREACHABLE") return this.#answered ? restartSeconds : FIRST_CONTACT_SECONDS;
    return reason === "BUSY" ? busySeconds : 0;
  }
}
