import { Code, ConnectError } from "@connectrpc/connect";
import { createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";

import { InputError } from "../errors.js";
import type { Connection } from "../platform.js";

const MAX_MESSAGE_BYTES = 16 << 20;
const CONNECT_TIMEOUT_MS = 5000;

function urlOf(address: string): string {
  if (!/^(?:[\w.-]+|\[[\da-f:.]+\]):\d+$/i.test(address) || !URL.canParse(`https://${address}`)) {
    const hint = "Leave out any scheme or path, as in veilml.example.org:7440.";
    throw new InputError("The address is not HOST:PORT.", hint);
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

export function grpcConnection(address: string, ca?: Buffer): Connection {
  const baseUrl = urlOf(address);
  const manager = new Http2SessionManager(baseUrl, { pingIntervalMs: 20_000, pingTimeoutMs: 10_000 }, { ca });
  return {
    transport: createGrpcTransport({
      baseUrl,
      sessionManager: manager,
      readMaxBytes: MAX_MESSAGE_BYTES,
      acceptCompression: [],
    }),
    dial: () => dial(manager),
    close() {
      manager.abort();
    },
  };
}
