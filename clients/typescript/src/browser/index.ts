/** The client in a browser: the Connect protocol to a gateway, and all computation in a worker. */
import { createConnectTransport } from "@connectrpc/connect-web";

import { type Client, type ClientOptions, connectWith } from "../client.js";
import { InputError } from "../errors.js";
import type { Platform } from "../platform.js";
import { EngineWorker } from "./engine-worker.js";

export * from "../core.js";
export { primitives } from "./primitives.js";

export interface ConnectOptions extends ClientOptions {
  /** A worker that runs "veilml/worker", if that script is not served beside this one. */
  worker?: Worker;
  /** Replaces the page's `fetch`. */
  fetch?: typeof fetch;
}

const LOOPBACK = /^(?:localhost|127(?:\.\d+){3}|\[::1\])$/;

/** The credential goes with every call, so plain HTTP is only for this machine. */
function checkedUrl(address: string): string {
  const url = URL.canParse(address) ? new URL(address) : undefined;
  const isPrivate = url?.protocol === "https:" || (url?.protocol === "http:" && LOOPBACK.test(url.hostname));
  if (!isPrivate || url.username || url.password || url.search) {
    const hint = "Give it as https://veilml.example.org:7445. Only this machine may be reached by http.";
    throw new InputError("The address is not a gateway's URL.", hint);
  }
  return url.href;
}

/** Connects to the gateway at this URL. */
export async function connect(address: string, options: ConnectOptions = {}): Promise<Client> {
  if (!globalThis.isSecureContext)
    throw new InputError(
      "The browser gives this page no cryptography.",
      "Serve the page by https, or from localhost.",
    );
  // Bundlers look for exactly this expression, and then bundle the worker too.
  const engines = new EngineWorker(
    options.worker ?? new Worker(new URL("./worker.js", import.meta.url), { type: "module" }),
  );
  const platform: Platform = {
    viaGateway: true,
    connect: (url) => ({
      transport: createConnectTransport({
        baseUrl: checkedUrl(url),
        useBinaryFormat: true,
        fetch: options.fetch,
      }),
    }),
    createEngine: (token) => engines.createEngine(token),
    close() {
      engines.close();
    },
  };
  return connectWith(platform, address, options);
}
