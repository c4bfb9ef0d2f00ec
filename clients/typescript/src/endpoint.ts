import type { DescService } from "@bufbuild/protobuf";
import { type Client, ConnectError, createClient } from "@connectrpc/connect";

import { clientClosed, throwIfAborted, VeilError } from "./errors.js";
import type { Connection, Platform } from "./platform.js";
import { type Peer, translate } from "./status.js";

export interface RetryOptions {
  /** How long to retry while a service is BUSY. 300 by default. */
  busySeconds?: number;
  /** How long to retry while a service that has answered before is UNREACHABLE. 30 by default. */
  restartSeconds?: number;
}

const FIRST_CONTACT_SECONDS = 1;
const FIRST_PAUSE_MS = 25;
const LONGEST_PAUSE_MS = 2000;

/** An abort ends the pause early. */
function sleep(milliseconds: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, milliseconds);
    signal?.addEventListener("abort", wake);
  });
}

function peerOf(platform: Platform, role: string, addresses: string): Peer {
  return platform.viaGateway
    ? {
        name: `the gateway at ${addresses}`,
        hint: "Check the address, and that the gateway lists this page's origin.",
      }
    : { name: `the ${role} at ${addresses}`, hint: "Check the address, or run `veilml doctor`." };
}

/** One service, with retries. Of several addresses, the next is tried when one is unreachable. */
export class Endpoint<Service extends DescService> {
  readonly #peer: Peer;
  readonly #options: RetryOptions;
  readonly #replicas: { connection: Connection; stub: Client<Service> }[];
  #current = 0;
  #answered = false;
  #closed = false;

  constructor(platform: Platform, service: Service, role: string, addresses: string, options: RetryOptions) {
    this.#peer = peerOf(platform, role, addresses);
    this.#options = { busySeconds: options.busySeconds, restartSeconds: options.restartSeconds };
    this.#replicas = addresses.split(",").map((address) => {
      const connection = platform.connect(address.trim());
      return { connection, stub: createClient(service, connection.transport) };
    });
  }

  /** Runs `action` until it ends in anything but BUSY or UNREACHABLE, or patience runs out. */
  async call<Result>(
    action: (stub: Client<Service>) => Promise<Result>,
    signal?: AbortSignal,
  ): Promise<Result> {
    const firstFailures = new Map<string, number>();
    for (let pause = FIRST_PAUSE_MS; ; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
      throwIfAborted(signal);
      if (this.#closed) throw clientClosed();
      const replica = this.#current;
      const { connection, stub } = this.#replicas[replica];
      try {
        await connection.dial?.();
        const result = await action(stub);
        this.#answered = true;
        return result;
      } catch (thrown) {
        throwIfAborted(signal);
        const error = thrown instanceof ConnectError ? translate(thrown, this.#peer) : thrown;
        if (!(error instanceof VeilError)) throw error;
        if (error.reason === "UNREACHABLE") this.#current = (replica + 1) % this.#replicas.length;
        const since = firstFailures.get(error.reason) ?? performance.now();
        firstFailures.set(error.reason, since);
        if (performance.now() - since >= 1000 * this.#patience(error)) throw error;
      }
      await sleep(pause * (0.5 + Math.random() / 2), signal);
    }
  }

  close(): void {
    this.#closed = true;
    for (const { connection } of this.#replicas) connection.close?.();
  }

  #patience({ reason }: VeilError): number {
    const { busySeconds = 300, restartSeconds = 30 } = this.#options;
    if (reason === "UNREACHABLE") return this.#answered ? restartSeconds : FIRST_CONTACT_SECONDS;
    return reason === "BUSY" ? busySeconds : 0;
  }
}
