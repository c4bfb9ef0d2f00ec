import { type BirpcReturn, createBirpc } from "birpc";

import type { Engine } from "../engine.js";
import { clientClosed, errorOf, InputError, type VeilError } from "../errors.js";
import type { Token } from "../token.js";
import { channelOver, type WorkerCalls } from "./worker-calls.js";

/** The page's side of a worker: engines whose steps run on the worker's thread. */
export class EngineWorker {
  readonly #worker: Worker;
  readonly #calls: BirpcReturn<WorkerCalls>;
  /** Frees an engine's table once the page has let go of its classifier. */
  readonly #abandoned = new FinalizationRegistry((number: number) => {
    if (!this.#ending) void this.#calls.release.asEvent(number);
  });
  #engines = 0;
  #ending: VeilError | undefined;

  constructor(worker: Worker) {
    this.#worker = worker;
    this.#calls = createBirpc<WorkerCalls>({}, channelOver(worker));
    worker.addEventListener("error", () => {
      const hint = "Serve worker.js from this page's origin, beside veilml.js, or pass your own `worker`.";
      this.#end(new InputError("The worker's script did not run.", hint));
    });
  }

  createEngine(token: Token): Engine {
    if (this.#ending) throw errorOf(this.#ending);
    const number = this.#engines++;
    void this.#calls.create.asEvent(number, token.exportSecret());
    const remote = <Step extends keyof Engine>(step: Step) =>
      ((...operands: unknown[]) => this.#run(number, step, operands)) as Engine[Step];
    const engine: Engine = {
      offer: remote("offer"),
      accept: remote("accept"),
      open: remote("open"),
      encode: remote("encode"),
      score: remote("score"),
      decide: remote("decide"),
      loadTable: remote("loadTable"),
      scoreSparse: remote("scoreSparse"),
      finish: remote("finish"),
    };
    this.#abandoned.register(engine, number);
    return engine;
  }

  close(): void {
    this.#end(clientClosed());
  }

  async #run(number: number, step: keyof Engine, operands: unknown[]): Promise<unknown> {
    const outcome = await this.#calls.run(number, step, operands).catch((error: unknown) => {
      throw this.#ending ? errorOf(this.#ending) : error;
    });
    if ("refusal" in outcome) throw errorOf(outcome.refusal);
    return outcome.result;
  }

  #end(cause: VeilError): void {
    this.#ending ??= cause;
    this.#calls.$close();
    this.#worker.terminate();
  }
}
