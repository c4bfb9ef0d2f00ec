/**
 * All of a classifier's computation, and none of its I/O. Every argument and result is plain data, so that a
 * platform can run the engine on another thread.
 */
import { equalBytes } from "@noble/curves/utils.js";
import { randomBytes } from "@noble/hashes/utils.js";

import { malformed, VeilError } from "./errors.js";
import type { Session as Opened } from "./gen/veilml/v1/classification_pb.js";
import { BaseSender } from "./protocol/base-ot.js";
import type { Decision } from "./protocol/decision.js";
import { OtReceiver } from "./protocol/extension.js";
import type { GarbledCircuit } from "./protocol/garbled.js";
import type { Primitives } from "./protocol/primitives.js";
import {
  type PendingScore,
  type ScoreReply,
  type ScoreRequest,
  type SessionState,
  type SparseRequest,
  startScore,
  startSparse,
} from "./protocol/round.js";
import { planRoutes, type Routes } from "./protocol/routes.js";
import { openSchema } from "./protocol/sealed-schema.js";
import { pack, type PackedRows, type Rows, sameShape, type Shape, unpack } from "./protocol/shape.js";
import { EncryptedTable, NOISE_BYTES } from "./protocol/sparse.js";
import { encryptedTableBytes, openTable } from "./protocol/table.js";
import type { Unknown } from "./schema/encoder.js";
import { RowEncoder, type Schema } from "./schema/schema.js";
import type { Cell } from "./schema/value.js";
import type { Token } from "./token.js";

/** The version of a model that a classifier keeps to. */
export interface Model {
  version: number;
  schema: Schema;
  routes: Routes;
}

/** `count` of some encoded rows, from row `first` of them. */
export interface Slice {
  rows: PackedRows;
  first: number;
  count: number;
}

export interface Engine {
  // Opening a session takes these three steps.

  /** Gives the base OT sender's point, and names the share that is already decrypted. */
  offer(): Promise<{ point: Uint8Array; knownShares: Uint8Array[] }>;
  /** Checks the runner's answer, and says how many bytes must follow it. The first answer fixes the model. */
  accept(opened: Opened): Promise<{ model: Model; ciphertextBytes: number }>;
  /** Finishes the base OTs and decrypts the table. Gives the trees that the first batch must carry. */
  open(opened: Opened, ciphertexts: Uint8Array): Promise<Uint8Array>;

  /** Fails on a bad row, which it numbers from `first`. It may come between any two other steps. */
  encode(rows: Cell[][], unknown: Unknown | undefined, first: number): Promise<PackedRows>;

  // A slice of rows takes either `score` and `decide`, or `scoreSparse`. Then it takes `finish`.

  score(slice: Slice): Promise<ScoreRequest>;
  /** Gives Decide's flips. */
  decide(reply: ScoreReply): Promise<Uint8Array>;
  /** Takes FetchTable's data, for later calls of `scoreSparse`. */
  loadTable(data: Uint8Array): Promise<void>;
  scoreSparse(slice: Slice): Promise<SparseRequest>;
  /** Gives each row's class. */
  finish(reply: GarbledCircuit): Promise<Uint32Array>;
}

interface KnownModel extends ReturnType<typeof planRoutes> {
  version: number;
  json: string;
  encoder: RowEncoder;
}

const SECRET_BYTES = 32;
const NONCE_BYTES = 16;

function after<State>(step: keyof Engine, state: State | undefined): State {
  if (state === undefined) throw new Error(`This step of the engine must follow ${step}().`);
  return state;
}

/* eslint-disable @typescript-eslint/require-await -- a step that fails must reject, as it does on another thread */

/** An engine on the calling thread. All of the protocol's randomness is drawn here. */
export class LocalEngine implements Engine {
  readonly #primitives: Primitives;
  readonly #token: Token;
  #known: KnownModel | undefined;
  #share: { id: Uint8Array; table: Uint32Array } | undefined;
  #sender: BaseSender | undefined;
  #session: SessionState | undefined;
  #encryptedTable: EncryptedTable | undefined;
  #score: PendingScore | undefined;
  #decision: Decision | undefined;

  constructor(primitives: Primitives, token: Token) {
    this.#primitives = primitives;
    this.#token = token;
  }

  async offer(): ReturnType<Engine["offer"]> {
    this.#sender = new BaseSender(this.#primitives, randomBytes(SECRET_BYTES));
    return { point: this.#sender.point, knownShares: this.#share ? [this.#share.id] : [] };
  }

  async accept(opened: Opened): ReturnType<Engine["accept"]> {
    const { key } = this.#token;
    if (!key.hasModulus(opened.ownerKey)) {
      const hint = "Ask the owner for this model's current token.";
      throw new VeilError("WRONG_TOKEN", "The token is not this model's.", hint);
    }
    if (!opened.shape) throw malformed("The runner sent no shape.");
    const shape = { ...opened.shape, maxLength: Number(opened.shape.maxLength) };
    if (!(this.#share && equalBytes(this.#share.id, opened.shareId))) {
      this.#share = undefined;
      await this.#readSchema(opened.version, shape, opened.schema);
    }
    const { version, encoder, routes } = after("accept", this.#known);
    if (version !== opened.version) throw malformed("The runner opened another version of the model.");
    if (!sameShape(shape, encoder.schema.shape)) throw malformed("The model's shape is not its schema's.");
    const ciphertextBytes = this.#share ? 0 : encryptedTableBytes(key, shape);
    return { model: { version, schema: encoder.schema, routes }, ciphertextBytes };
  }

  async open({ sessionId, points, shareId }: Opened, ciphertexts: Uint8Array): Promise<Uint8Array> {
    const primitives = this.#primitives;
    const { shape } = after("accept", this.#known).encoder.schema;
    const baseKeys = await after("offer", this.#sender).keys(sessionId, points);
    const receiver = new OtReceiver(primitives, sessionId, baseKeys);
    const table = this.#share?.table ?? (await openTable(primitives, this.#token.key, shape, ciphertexts));
    // A 0.1.0 runner names no share, since it makes another for each session.
    if (shareId.length) this.#share = { id: shareId, table };
    this.#session = { primitives, table, receiver };
    this.#encryptedTable = undefined;
    return receiver.trees;
  }

  async encode(rows: Cell[][], unknown: Unknown | undefined, first: number): Promise<PackedRows> {
    if (first > 0) await this.#primitives.pause();
    return pack(after("accept", this.#known).encoder.encode(rows, unknown, first));
  }

  async score(slice: Slice): Promise<ScoreRequest> {
    const { lookups } = after("accept", this.#known);
    this.#score = await startScore(
      after("open", this.#session),
      lookups,
      this.#rowsOf(slice),
      randomBytes(NONCE_BYTES),
    );
    return this.#score.request;
  }

  async decide(reply: ScoreReply): Promise<Uint8Array> {
    this.#decision = after("score", this.#score).finish(reply);
    this.#score = undefined;
    return this.#decision.flips;
  }

  async loadTable(data: Uint8Array): Promise<void> {
    const { sparse } = after("accept", this.#known);
    this.#encryptedTable = await EncryptedTable.read(sparse, after("open", this.#session).table, data);
  }

  async scoreSparse(slice: Slice): Promise<SparseRequest> {
    const table = after("loadTable", this.#encryptedTable);
    const noise = Array.from({ length: slice.count }, () => randomBytes(NOISE_BYTES));
    const randomness = { nonce: randomBytes(NONCE_BYTES), noise };
    const { request, decision } = await startSparse(
      after("open", this.#session),
      table,
      this.#rowsOf(slice),
      randomness,
    );
    this.#decision = decision;
    return request;
  }

  async finish(reply: GarbledCircuit): Promise<Uint32Array> {
    const decision = after("decide", this.#decision);
    this.#decision = undefined;
    return decision.finish(this.#primitives, reply);
  }

  #rowsOf({ rows, first, count }: Slice): Rows {
    return unpack(after("accept", this.#known).encoder.schema.shape, rows, first, count);
  }

  async #readSchema(version: number, shape: Shape, stored: Uint8Array): Promise<void> {
    const json = await openSchema(this.#token, version, shape, stored);
    if (!this.#known) {
      const encoder = new RowEncoder(json);
      this.#known = { version, json, encoder, ...planRoutes(encoder.schema.shape) };
    } else if (json !== this.#known.json) {
      throw new VeilError(
        "MODEL_NOT_FOUND",
        "The owner has replaced this version of the model.",
        "Open a new classifier.",
      );
    }
  }
}
