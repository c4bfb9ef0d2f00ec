/** One session on the runners: the calls that carry an engine's messages. */
import type { CallOptions, Client } from "@connectrpc/connect";

import type { Chunk, Engine, Model } from "./engine.js";
import { malformed, VeilError } from "./errors.js";
import type { ClassificationService, Session as Opened } from "./gen/veilml/v1/classification_pb.js";
import type { Token } from "./token.js";

type Runner = Client<typeof ClassificationService>;

/** Decide's request. Sending the same one again costs nothing. */
export interface DecideRequest {
  sessionId: Uint8Array;
  ticket: Uint8Array;
  flips: Uint8Array;
}

const PROTOCOL_VERSION = 1;
const OPEN_TIMEOUT_MS = 3_600_000;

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

  private constructor(model: Model, engine: Engine, id: Uint8Array, trees: Uint8Array) {
    this.model = model;
    this.#engine = engine;
    this.#id = id;
    this.#trees = trees;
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
    const refused = new AbortController();
    const signal = options.signal ? AbortSignal.any([options.signal, refused.signal]) : refused.signal;
    const replies = runner.openSession(
      { protocolVersions: [PROTOCOL_VERSION], owner, name, ownerKeyId: key.id, version, ...offer },
      { ...options, signal, timeoutMs: OPEN_TIMEOUT_MS },
    );
    let header: { model: Model; opened: Opened } | undefined;
    let table = new Uint8Array();
    let received = 0;
    try {
      for await (const { part } of replies) {
        if (!header && part.case === "session") {
          const { model, ciphertextBytes } = await accept(engine, part.value);
          header = { model, opened: part.value };
          table = new Uint8Array(ciphertextBytes);
        } else if (part.case === "ciphertexts" && received + part.value.length <= table.length) {
          table.set(part.value, received);
          received += part.value.length;
        } else throw malformed("The runner sent an unexpected message.");
      }
    } catch (error) {
      refused.abort();
      throw error;
    }
    if (!header) throw malformed("The runner sent no session.");
    const trees = await engine.open(header.opened, table.subarray(0, received));
    return new Session(header.model, engine, header.opened.sessionId, trees);
  }

  /** Scores a chunk, which costs no budget. Only one chunk may be under way at a time. */
  async score(runner: Runner, options: CallOptions, chunk: Chunk, rowsAhead: number): Promise<DecideRequest> {
    const sessionId = this.#id;
    const batch = { sessionId, rows: chunk.rows.length, rowsAhead: BigInt(rowsAhead), trees: this.#trees };
    const scores = await runner.score({ batch, ...(await this.#engine.score(chunk)) }, options);
    this.#trees = undefined;
    return { sessionId, ticket: scores.ticket, flips: await this.#engine.decide(scores) };
  }

  async close(runner: Runner, options: CallOptions): Promise<void> {
    await runner.closeSession({ sessionId: this.#id }, options);
  }
}
