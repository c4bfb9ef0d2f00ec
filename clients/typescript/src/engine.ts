/**
 * All of a classifier's computation, and none of its I/O. Every argument and result is plain data, so that a
 * platform can run the engine on another thread.
 */
import { equalBytes } from "@noble/curves/utils.js";
import { randomBytes } from "@noble/hashes/utils.js";

import { malformed, VeilError } from "./errors.js";
import type { Session as Opened } from "./gen/veilml/v1/classification_pb.js";
import { BaseSender } from "./protocol/base-ot.js";
import { OtReceiver } from "./protocol/extension.js";
import type { GarbledCircuit } from "./protocol/garbled.js";
import { Plan, sameShape, type Shape } from "./protocol/plan.js";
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
import type { Unknown } from "./schema/encoder.js";
import { RowEncoder, type Schema } from "./schema/schema.js";
import type { Cell } from "./schema/value.js";
import type { Token } from "./token.js";

/** The version of a model that a classifier keeps to. */
export interface Model {
  version: number;
  schema: Schema;
  /** The most rows of one Score. */
  chunkRows: number;
}

/** Consecutive rows of one `predict`. `first` is the index of the first, for errors. */
export interface Chunk {
  rows: Cell[][];
  first: number;
  unknown?: Unknown;
}

/** The steps come in the order in which they are listed: three to open a session, and three for each chunk. */
export interface Engine {
  /** Starts a session. Gives the base OT sender's point, and names the share that is already decrypted. */
  offer(): Promise<{ point: Uint8Array; knownShares: Uint8Array[] }>;
  /** Checks the runner's answer, and says how many bytes must follow it. The first answer fixes the model. */
  accept(opened: Opened): Promise<{ model: Model; ciphertextBytes: number }>;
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
  #known: { model: Model; json: string; encoder: RowEncoder; plan: Plan } | undefined;
  #share: { id: Uint8Array; table: Uint32Array } | undefined;
  #sender: BaseSender | undefined;
  #session: SessionState | undefined;
  #score: PendingScore | undefined;
  #decision: Decision | undefined;

  constructor(primitives: Primitives, token: Token) {
    this.#primitives = primitives;
    this.#token = token;
  }

  async offer(): Promise<{ point: Uint8Array; knownShares: Uint8Array[] }> {
    this.#sender = new BaseSender(this.#primitives, randomBytes(32));
    return { point: this.#sender.point, knownShares: this.#share ? [this.#share.id] : [] };
  }

  async accept({
    version,
    shape: sent,
    schema,
    ownerKey,
    shareId,
  }: Opened): Promise<{ model: Model; ciphertextBytes: number }> {
    const { key } = this.#token;
    if (!key.hasModulus(ownerKey)) {
      const hint = "Ask the owner for this model's current token.";
      throw new VeilError("WRONG_TOKEN", "The token is not this model's.", hint);
    }
    if (!sent) throw malformed("The runner sent no shape.");
    const shape = { ...sent, maxLength: Number(sent.maxLength) };
    if (!(this.#share && equalBytes(this.#share.id, shareId))) {
      this.#share = undefined;
      await this.#readSchema(version, shape, schema);
    }
    const { model, plan } = after("accept", this.#known);
    if (model.version !== version) throw malformed("The runner opened another version of the model.");
    if (!sameShape(shape, model.schema.shape)) throw malformed("The model's shape is not its schema's.");
    return { model, ciphertextBytes: this.#share ? 0 : encryptedTableBytes(key, plan) };
  }

  async #readSchema(version: number, shape: Shape, stored: Uint8Array): Promise<void> {
    const json = await openSchema(this.#token, version, shape, stored);
    if (this.#known) {
      if (json === this.#known.json) return;
      throw new VeilError(
        "MODEL_NOT_FOUND",
        "The owner has replaced this version of the model.",
        "Open a new classifier.",
      );
    }
    const encoder = new RowEncoder(json);
    const plan = new Plan(encoder.schema.shape);
    this.#known = {
      model: { version, schema: encoder.schema, chunkRows: plan.chunkRows },
      json,
      encoder,
      plan,
    };
  }

  async open({ sessionId, points, shareId }: Opened, ciphertexts: Uint8Array): Promise<Uint8Array> {
    const primitives = this.#primitives;
    const { plan } = after("accept", this.#known);
    const baseKeys = await after("offer", this.#sender).keys(sessionId, points);
    const receiver = new OtReceiver(primitives, sessionId, baseKeys);
    const table = this.#share?.table ?? (await openTable(primitives, this.#token.key, plan, ciphertexts));
    // A 0.1.0 runner names no share, since it makes another for each session.
    if (shareId.length) this.#share = { id: shareId, table };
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
