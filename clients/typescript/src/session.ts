/** One session on the runners: the calls that carry an engine's messages. */
import type { CallOptions, Client } from "@connectrpc/connect";

import type { Engine, Model, Slice } from "./engine.js";
import { malformed, VeilError } from "./errors.js";
import type { ClassificationService, Session as Opened } from "./gen/veilml/v1/classification_pb.js";
import type { GarbledCircuit } from "./protocol/garbled.js";
import type { Routes } from "./protocol/routes.js";
import { hasReason } from "./status.js";
import type { Token } from "./token.js";

type Runner = Client<typeof ClassificationService>;

/** Pays for some scored rows, and gives the circuit that yields their classes. Calling it again is free. */
export type Payment = (runner: Runner, options: CallOptions) => Promise<GarbledCircuit>;

/** The runner's key for the encrypted table that the engine holds. */
interface TableKey {
  id: Uint8Array;
  rowsLeft: number;
}

const PROTOCOL_VERSION = 1;
const DOWNLOAD_TIMEOUT_MS = 3_600_000;
/** If so many new tables in a row are refused, a proxy is spreading the calls over several runners. */
const MAX_TABLE_FETCHES = 2;

/** Gathers a table from a stream of replies. It refuses more bytes than the shape allows. */
class Download {
  readonly #bytes: Uint8Array;
  #received = 0;

  constructor(length: number) {
    this.#bytes = new Uint8Array(length);
  }

  add(part: Uint8Array): void {
    if (this.#received + part.length > this.#bytes.length)
      throw malformed("The runner sent too long a table.");
    this.#bytes.set(part, this.#received);
    this.#received += part.length;
  }

  get data(): Uint8Array {
    return this.#bytes.subarray(0, this.#received);
  }
}

/** Runs a streaming call, and cancels it if its replies are refused. */
async function streaming<Result>(
  options: CallOptions,
  read: (options: CallOptions) => Promise<Result>,
): Promise<Result> {
  const refused = new AbortController();
  const signal = options.signal ? AbortSignal.any([options.signal, refused.signal]) : refused.signal;
  return read({ ...options, signal, timeoutMs: DOWNLOAD_TIMEOUT_MS }).catch((error: unknown) => {
    refused.abort();
    throw error;
  });
}

async function accept(engine: Engine, opened: Opened): ReturnType<Engine["accept"]> {
  if (opened.protocolVersion === PROTOCOL_VERSION) return engine.accept(opened);
  throw new VeilError(
    "UNSUPPORTED_VERSION",
    "The runner chose an unknown protocol version.",
    "Upgrade the client.",
  );
}

export class Session {
  readonly model: Model;
  readonly #engine: Engine;
  readonly #id: Uint8Array;
  /** Until the runner has accepted them. */
  #trees: Uint8Array | undefined;
  #routes: Routes;
  #tableKey: TableKey | undefined;

  private constructor(model: Model, engine: Engine, id: Uint8Array, trees: Uint8Array) {
    this.model = model;
    this.#engine = engine;
    this.#id = id;
    this.#trees = trees;
    this.#routes = model.routes;
  }

  /** Without a version, opens the newest under the token. */
  static async open(
    runner: Runner,
    options: CallOptions,
    engine: Engine,
    token: Token,
    version?: number,
  ): Promise<Session> {
    const { owner, name, key } = token;
    const offer = await engine.offer();
    const request = {
      protocolVersions: [PROTOCOL_VERSION],
      owner,
      name,
      ownerKeyId: key.id,
      version,
      ...offer,
    };
    const { model, opened, table } = await streaming(options, async (options) => {
      let answer: { model: Model; opened: Opened; table: Download } | undefined;
      for await (const { part } of runner.openSession(request, options)) {
        if (!answer && part.case === "session") {
          const { model, ciphertextBytes } = await accept(engine, part.value);
          answer = { model, opened: part.value, table: new Download(ciphertextBytes) };
        } else if (answer && part.case === "ciphertexts") answer.table.add(part.value);
        else throw malformed("The runner sent an unexpected message.");
      }
      if (!answer) throw malformed("The runner sent no session.");
      return answer;
    });
    return new Session(model, engine, opened.sessionId, await engine.open(opened, table.data));
  }

  /** Scores as many leading rows as one call takes, which costs no budget. One slice may be under way at a time. */
  async score(runner: Runner, options: CallOptions, slice: Slice, rowsAhead: number): Promise<Payment> {
    for (let fetches = 0; this.#routes.sparse;) {
      try {
        if (!this.#tableKey?.rowsLeft) {
          fetches++;
          this.#tableKey = await this.#fetchTable(runner, options, this.#routes.sparse);
        }
        return await this.#scoreSparse(runner, options, slice, rowsAhead, this.#tableKey);
      } catch (error) {
        const isUnknownCall = hasReason(error, "UNSUPPORTED_VERSION"); // to a 0.1.0 runner
        if (!isUnknownCall && !hasReason(error, "TABLE_KEY_RETIRED")) throw error;
        this.#tableKey = undefined;
        if (isUnknownCall || fetches === MAX_TABLE_FETCHES) {
          if (!this.#routes.lookupRows) throw error;
          this.#routes = { lookupRows: this.#routes.lookupRows };
        }
      }
    }
    return this.#scoreByLookups(runner, options, slice, rowsAhead);
  }

  async close(runner: Runner, options: CallOptions): Promise<void> {
    await runner.closeSession({ sessionId: this.#id }, options);
  }

  async #scoreByLookups(
    runner: Runner,
    options: CallOptions,
    slice: Slice,
    rowsAhead: number,
  ): Promise<Payment> {
    const count = Math.min(slice.count, this.#routes.lookupRows);
    const request = await this.#engine.score({ ...slice, count });
    const reply = await runner.score({ batch: this.#batch(count, rowsAhead), ...request }, options);
    this.#trees = undefined;
    const decide = { sessionId: this.#id, ticket: reply.ticket, flips: await this.#engine.decide(reply) };
    return (runner, options) => runner.decide(decide, options);
  }

  async #fetchTable(
    runner: Runner,
    options: CallOptions,
    { tableBytes, rowsPerKey }: NonNullable<Routes["sparse"]>,
  ): Promise<TableKey> {
    const table = new Download(tableBytes);
    const id = await streaming(options, async (options) => {
      let first: Uint8Array | undefined;
      for await (const { tableId, data } of runner.fetchTable({ sessionId: this.#id }, options)) {
        first ??= tableId;
        table.add(data);
      }
      return first ?? new Uint8Array();
    });
    await this.#engine.loadTable(table.data);
    return { id, rowsLeft: rowsPerKey };
  }

  async #scoreSparse(
    runner: Runner,
    options: CallOptions,
    slice: Slice,
    rowsAhead: number,
    key: TableKey,
  ): Promise<Payment> {
    const count = Math.min(slice.count, key.rowsLeft);
    const request = await this.#engine.scoreSparse({ ...slice, count });
    const batch = this.#batch(count, rowsAhead);
    const { hashKey, gates, ticket } = await runner.scoreSparse(
      { batch, tableId: key.id, ...request },
      options,
    );
    this.#trees = undefined;
    key.rowsLeft -= count;
    return async (runner, options) => {
      const { indexShare } = await runner.collect({ sessionId: this.#id, ticket }, options);
      return { hashKey, gates, decoding: indexShare };
    };
  }

  #batch(rows: number, rowsAhead: number) {
    return { sessionId: this.#id, rows, rowsAhead: BigInt(rowsAhead), trees: this.#trees };
  }
}
