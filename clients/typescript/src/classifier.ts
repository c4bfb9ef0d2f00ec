import type { CallOptions } from "@connectrpc/connect";

import type { Endpoint } from "./endpoint.js";
import { InputError, VeilError } from "./errors.js";
import type { ClassificationService } from "./gen/veilml/v1/classification_pb.js";
import type { Rows } from "./protocol/plan.js";
import type { Value } from "./schema/cells.js";
import type { Unknown } from "./schema/features.js";
import type { Row, Schema } from "./schema/schema.js";
import { type Model, Session } from "./session.js";
import type { Token } from "./token.js";

export interface PredictOptions {
  /** What to do with a category that the model does not list. "error" by default. */
  unknown?: Unknown;
  /** Called after each chunk of rows. */
  progress?: (done: number, total: number) => void;
  signal?: AbortSignal;
}

type Runner = Endpoint<typeof ClassificationService>;

const MAX_REOPENINGS = 5;
const CLOSE_TIMEOUT_MS = 2000;

/** Classifies rows with one version of one model. Concurrent calls take turns, a chunk at a time. */
export class Classifier {
  readonly #runner: Runner;
  readonly #options: () => CallOptions;
  readonly #token: Token;
  readonly #model: Model;
  #session: Session | undefined;
  #turn: Promise<unknown> = Promise.resolve();

  private constructor(runner: Runner, options: () => CallOptions, token: Token, session: Session) {
    this.#runner = runner;
    this.#options = options;
    this.#token = token;
    this.#model = session.model;
    this.#session = session;
  }

  /** Use `Client.classifier`. */
  static async open(runner: Runner, options: () => CallOptions, token: Token): Promise<Classifier> {
    return new Classifier(
      runner,
      options,
      token,
      await runner.call((stub) => Session.open(stub, options(), token)),
    );
  }

  get schema(): Schema {
    return this.#model.schema;
  }

  get version(): number {
    return this.#model.version;
  }

  /** The model's own label for each row. A bad row, or too small a budget, is refused before any row is charged. */
  async predict(rows: readonly Row[], { unknown, progress, signal }: PredictOptions = {}): Promise<Value[]> {
    if (!Array.isArray(rows satisfies object))
      throw new InputError("The rows are not an array.", "For one row, pass [row].");
    const { schema, plan } = this.#model;
    const all = [...rows];
    const chunk = (first: number) => schema.encode(all.slice(first, first + plan.chunkRows), unknown, first);
    // Later chunks are encoded twice, since all of them together can be far larger than the rows.
    for (let first = plan.chunkRows; first < all.length; first += plan.chunkRows) chunk(first);
    const labels: Value[] = [];
    while (labels.length < all.length) {
      const indexes = await this.#inTurn(() =>
        this.#classify(chunk(labels.length), all.length - labels.length, signal),
      );
      for (const index of indexes) labels.push(schema.classes[index]);
      progress?.(labels.length, all.length);
    }
    return labels;
  }

  /** Frees the session on the runner. A later `predict` opens another. */
  async close(): Promise<void> {
    await this.#inTurn(async () => {
      const session = this.#session;
      this.#session = undefined;
      const options = { ...this.#options(), timeoutMs: CLOSE_TIMEOUT_MS };
      // A session that cannot be closed expires by itself.
      const attempt = this.#runner.call(
        async (stub) => session?.close(stub, options),
        AbortSignal.timeout(CLOSE_TIMEOUT_MS),
      );
      await attempt.catch(() => undefined);
    });
  }

  #inTurn<Result>(action: () => Promise<Result>): Promise<Result> {
    const result = this.#turn.then(action);
    this.#turn = result.catch(() => undefined);
    return result;
  }

  async #classify(rows: Rows, rowsAhead: number, signal?: AbortSignal): Promise<Uint32Array> {
    for (let reopenings = 0; ; reopenings++) {
      try {
        return await this.#runner.call(async (stub) => {
          const options = { ...this.#options(), signal };
          this.#session ??= await Session.open(stub, options, this.#token, this.#model);
          return this.#session.classify(stub, options, rows, rowsAhead);
        }, signal);
      } catch (error) {
        if (!(error instanceof VeilError) || error.reason !== "SESSION_NOT_FOUND") throw error;
        this.#session = undefined;
        if (reopenings === MAX_REOPENINGS) throw error;
      }
    }
  }
}
