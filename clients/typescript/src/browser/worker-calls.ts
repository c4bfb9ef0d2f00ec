/** What a page asks of its worker. The worker holds one engine for each classifier, by number. */
import type { Engine } from "../engine.js";
import type { VeilError } from "../errors.js";

/** An error loses its class and its own fields between threads, so a VeilError travels as plain data. */
export type Outcome = { result: unknown } | { refusal: Pick<VeilError, "reason" | "message" | "hint"> };

export interface WorkerCalls {
  create(engine: number, token: string): void;
  run(engine: number, step: keyof Engine, operands: unknown[]): Promise<Outcome>;
  release(engine: number): void;
}

/** The page's handle on a worker, or a worker's own global scope. */
interface Port {
  postMessage(message: unknown): void;
  addEventListener(type: "message", listener: (event: MessageEvent) => void): void;
}

export function channelOver(port: Port) {
  return {
    post(message: unknown) {
      port.postMessage(message);
    },
    on(receive: (message: unknown) => void) {
      port.addEventListener("message", ({ data }) => {
        receive(data);
      });
    },
    timeout: -1, // a large table may take minutes to decrypt
  };
}
