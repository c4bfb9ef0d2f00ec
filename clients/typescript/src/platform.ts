import type { Transport } from "@connectrpc/connect";

import type { Engine } from "./engine.js";
import type { Token } from "./token.js";

/** The way to one address. */
export interface Connection {
  transport: Transport;
  /** Runs before each call. It fails with a ConnectError if the address does not answer. */
  dial?(): Promise<void>;
  close?(): void;
}

/** All that the client needs from Node, from a browser, or from another runtime. */
export interface Platform {
  /** Whether the address is a gateway's, which stands for both the model-store and the runners. */
  viaGateway: boolean;
  /** Fails with an InputError if the address has the wrong form. */
  connect(address: string): Connection;
  createEngine(token: Token): Engine;
  /** The text of a token file, where there are files. */
  readToken?(path: string | URL): Promise<string>;
  close?(): void;
}
