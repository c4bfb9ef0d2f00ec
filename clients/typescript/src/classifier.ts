import type { CallOptions } from "@connectrpc/connect";

import type { Endpoint } from "./endpoint.js";
import type { Engine, Model, Slice } from "./engine.js";
import { setLabels, throwIfAborted } from "./errors.js";
import type { ClassificationService } from "./gen/veilml/v1/classification_pb.js";
import type { PackedRows } from "./protocol/shape.js";
import type { Unknown } from "./schema/encoder.js";
import { type Row, tabulate } from "./schema/rows.js";
import type { Schema } from "./schema/schema.js";
import type { Cell, Value } from "./schema/value.js";
import { Session } from "./session.js";
import { hasReason } from "./status.js";
import type { Token } from "./token.js";

export interface PredictOptions {
  /** What to do with a category that the model does not list. "error" by default. */
  unknown?: Unknown;
  /** Called after each chunk of rows. */
  progress?: (done: number, total: number) => void;
  /** Stops the work before the next chunk is charged. */
  signal?: AbortSignal;
}

/** What a classifier needs to open a session. `options` gives the current credential. */
interface Access {
  runner: Endpoint<typeof ClassificationService>;
  options: () => CallOptions;
  engine: Engine;
  token: Token;
}

const MAX_REOPENINGS = 5;
const CLOSE_TIMEOUT_MS = 2000;

/** Classifies rows with one version of one model. Concurrent calls take turns, a chunk at a time. */
export class Classifier {
  readonly #access: Access;
  readonly #model: Model;
  #session: Session | undefined;
  #queue: Promise<unknown> = Promise.resolve();

  private constructor(access: Access, session: Session) {
    this.#access = access;
    this.#model = session.model;
    this.#session = session;
  }

  /** Use `Client.classifier`. */
  static async open(access: Access, version?: number): Promise<Classifier> {
    const { runner, options, engine, token } = access;
    const session = await runner.call((stub) => Session.open(stub, options(), engine, token, version));
    return new Classifier(access, session);
  }

  get schema(): Schema {
    return this.#model.schema;
  }

  get version(): number {
    return this.#model.version;
  }

  /**
   * The model's own label for each row. A bad row, or too small a budget, is refused before any row is
   * charged. Any later error has the `labels` of the leading rows that were answered.
   */
  async predict(rows: readonly Row[], { unknown, progress, signal }: PredictOptions = {}): Promise<Value[]> {
    const { columns, classes } = this.schema;
    const table = tabulate(columns, rows);
    const labels: Value[] = [];
    try {
      for (const chunk of await this.#encode(table, unknown, signal)) {
        for (let first = 0; first < chunk.count;) {
          const slice = { rows: chunk, first, count: chunk.count - first };
          // Once some rows are paid for, the rest go on for as long as the budget lasts.
          const rowsAhead = labels.length ? 0 : table.length;
          const indexes = await this.#inTurn(() => this.#classify(slice, rowsAhead, signal));
          for (const index of indexes) labels.push(classes[index]);
          first += indexes.length;
          progress?.(labels.length, table.length);
        }
      }
    } catch (error) {
      if (error instanceof Error) setLabels(error, labels);
      throw error;
    }
    return labels;
  }

  /** Frees the session on the runner. A later `predict` opens another. */
  async close(): Promise<void> {
    await this.#inTurn(async () => {
      const session = this.#session;
      this.#session = undefined;
      const options = { ...this.#access.options(), timeoutMs: CLOSE_TIMEOUT_MS };
      const attempt = this.#access.runner.call(
        async (stub) => session?.close(stub, options),
        AbortSignal.timeout(CLOSE_TIMEOUT_MS),
      );
      // A session that cannot be closed expires by itself.
      await attempt.catch(() => undefined);
    });
  }

  /** All rows are encoded before any is sent, so that the pauses between calls do not show a message's length. */
  async #encode(table: Cell[][], unknown?: Unknown, signal?: AbortSignal): Promise<PackedRows[]> {
    const { sparse, lookupRows } = this.#model.routes;
    const chunkRows = sparse?.rows ?? lookupRows;
    const chunks: PackedRows[] = [];
    for (let first = 0; first < table.length; first += chunkRows) {
      throwIfAborted(signal);
      chunks.push(await this.#access.engine.encode(table.slice(first, first + chunkRows), unknown, first));
    }
    return chunks;
  }

  #inTurn<Result>(action: () => Promise<Result>): Promise<Result> {
    const result = this.#queue.then(action);
    this.#queue = result.catch(() => undefined);
    return result;
  }

  /** The classes of some of the leading rows. */
  async #classify(slice: Slice, rowsAhead: number, signal?: AbortSignal): Promise<Uint32Array> {
    for (let reopenings = 0; ; reopenings++) {
      try {
        return await this.#scoreAndPay(slice, rowsAhead, signal);
      } catch (error) {
        if (!hasReason(error, "SESSION_NOT_FOUND")) throw error;
        this.#session = undefined;
        if (reopenings === MAX_REOPENINGS) throw error;
      }
    }
  }

  async #scoreAndPay(slice: Slice, rowsAhead: number, signal?: AbortSignal): Promise<Uint32Array> {
    const { runner, options, engine, token } = this.#access;
    const pay = await runner.call(async (stub) => {
      const stoppable = { ...options(), signal };
      this.#session ??= await Session.open(stub, stoppable, engine, token, this.version);
      return this.#session.score(stub, stoppable, slice, rowsAhead);
    }, signal);
    // The signal never cuts off a payment, since its rows may be charged already.
    return engine.finish(await runner.call((stub) => pay(stub, options()), signal));
  }
}
