/**
 * All of a classifier's computation, and none of its I/O. Every argument and result is plain data, so that a
 * platform can run the engine on another thread.
 */
import { randomBytes } from "@noble/hashes/utils.js";

import { malformed, VeilError } from "./errors.js";
import type { Session as Opened } from "./gen/veilml/v1/classification_pb.js";
import { BaseSender } from "./protocol/base-ot.js";
import { OtReceiver } from "./protocol/extension.js";
import type { GarbledCircuit } from "./protocol/garbled.js";
import { Plan, sameShape } from "./protocol/plan.js";
import type { Primitives } from "./protocol/primitives.js";
import {
  type Decision,
  type PendingScore,
  type ScoreReply,
  type SessionState,
  startScore,
} from "./protocol/round.js";
import { openSchema } from "./protocol/sealed-schema.js";
import { encryptedTableBytes, openTable } from "./protocol/table.js";
import type { Unknown } from "./schema/features.js";
import { RowEncoder, type Schema } from "./schema/schema.js";
import type { Cell } from "./schema/value.js";
import type { Token } from "./token.js";

/** The version of a model that a classifier keeps to. */
export interface Model {
  version: number;
  schema: Schema;
  /** The rows of one Score, and the length of the table that follows a session. */
  chunkRows: number;
  ciphertextBytes: number;
}

/** Consecutive rows of one `predict`. `first` is the index of the first, for errors. */
export interface Chunk {
  rows: Cell[][];
  first: number;
  unknown?: Unknown;
}

/** The steps come in the order in which they are listed: three to open a session, and three for each chunk. */
export interface Engine {
  /** Starts a session, and gives the base OT sender's point. */
  offer(): Promise<Uint8Array>;
  /** Checks the runner's answer. The first answer fixes the model. */
  accept(opened: Opened): Promise<Model>;
  /** Finishes the base OTs and decrypts the table. Gives the trees that the first Score must carry. */
  open(opened: Opened, ciphertexts: Uint8Array): Promise<Uint8Array>;
  /** Gives Score's request. */
  score(chunk: Chunk): Promise<{ extension: Uint8Array; flips: Uint8Array }>;
  /** Gives Decide's flips. */
  decide(reply: ScoreReply): Promise<Uint8Array>;
  /** Gives each row's class. */
  finish(reply: GarbledCircuit): Promise<Uint32Array>;
  /** Fails on a bad row. It may come between any two steps, once there is a model. */
  check(chunk: Chunk): Promise<void>;
}

function after<State>(step: keyof Engine, state: State | undefined): State {
  if (state === undefined) throw new Error(`This step of the engine must follow ${step}().`);
  return state;
}

/* eslint-disable @typescript-eslint/require-await -- a step that fails must reject, as it does on another thread */

/** An engine on the calling thread. */
export class LocalEngine implements Engine {
  readonly #primitives: Primitives;
  readonly #token: Token;
  #known: { model: Model; encoder: RowEncoder; plan: Plan } | undefined;
  #sender: BaseSender | undefined;
  #session: SessionState | undefined;
  #score: PendingScore | undefined;
  #decision: Decision | undefined;

  constructor(primitives: Primitives, token: Token) {
    this.#primitives = primitives;
    this.#token = token;
  }

  async offer(): Promise<Uint8Array> {
    this.#sender = new BaseSender(this.#primitives, randomBytes(32));
    return this.#sender.point;
  }

  async accept({ version, shape, schema, ownerKey }: Opened): Promise<Model> {
    const { key } = this.#token;
    if (!key.hasModulus(ownerKey)) {
      const hint = "Ask the owner for this model's current token.";
      throw new VeilError("WRONG_TOKEN", "The token is not this model's.", hint);
    }
    if (!shape) throw malformed("The runner sent no shape.");
    if (!this.#known) {
      const encoder = new RowEncoder(await openSchema(this.#token, version, shape, schema));
      const plan = new Plan(encoder.schema.shape);
      const ciphertextBytes = encryptedTableBytes(key, plan);
      const model = { version, schema: encoder.schema, chunkRows: plan.chunkRows, ciphertextBytes };
      this.#known = { model, encoder, plan };
    }
    const { model } = this.#known;
    if (model.version !== version) throw malformed("The runner opened another version of the model.");
    if (!sameShape(shape, model.schema.shape)) throw malformed("The model's shape is not its schema's.");
    return model;
  }

  async open({ sessionId, points }: Opened, ciphertexts: Uint8Array): Promise<Uint8Array> {
    const primitives = this.#primitives;
    const { plan } = after("accept", this.#known);
    const baseKeys = await after("offer", this.#sender).keys(sessionId, points);
    const receiver = new OtReceiver(primitives, sessionId, baseKeys);
    const table = await openTable(primitives, this.#token.key, plan, ciphertexts);
    this.#session = { primitives, plan, table, receiver };
    return receiver.trees;
  }

  async score({ rows, unknown, first }: Chunk): Promise<{ extension: Uint8Array; flips: Uint8Array }> {
    const encoded = after("accept", this.#known).encoder.encode(rows, unknown, first);
    this.#score = await startScore(after("open", this.#session), encoded, randomBytes(16));
    return { extension: this.#score.extension, flips: this.#score.flips };
  }

  async decide(reply: ScoreReply): Promise<Uint8Array> {
    this.#decision = after("score", this.#score).finish(reply);
    this.#score = undefined;
    return this.#decision.flips;
  }

  async finish(reply: GarbledCircuit): Promise<Uint32Array> {
    const decision = after("decide", this.#decision);
    this.#decision = undefined;
    return decision.finish(reply);
  }

  async check({ rows, unknown, first }: Chunk): Promise<void> {
    after("accept", this.#known).encoder.encode(rows, unknown, first);
    await this.#primitives.pause();
  }
}
