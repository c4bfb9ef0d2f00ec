/** One session on the runners: the three calls that carry the protocol. */
import { isDeepStrictEqual } from "node:util";

import type { CallOptions, Client } from "@connectrpc/connect";

import { malformed, VeilError } from "./errors.js";
import type { ClassificationService, Session as Opened } from "./gen/veilml/v1/classification_pb.js";
import { BaseSender } from "./protocol/base-ot.js";
import { OtReceiver } from "./protocol/extension.js";
import { Plan, type Rows } from "./protocol/plan.js";
import { Round } from "./protocol/round.js";
import { encryptedTableBytes, openTable } from "./protocol/table.js";
import { Schema } from "./schema/schema.js";
import type { Token } from "./token.js";

type Runner = Client<typeof ClassificationService>;

const PROTOCOL_VERSION = 1;
const OPEN_TIMEOUT_MS = 3_600_000;

/** The version of a model that a classifier keeps to. */
export interface Model {
  version: number;
  schema: Schema;
  plan: Plan;
}

function modelOf(opened: Opened, token: Token, known?: Model): Model {
  if (opened.protocolVersion !== PROTOCOL_VERSION) {
    throw new VeilError(
      "UNSUPPORTED_VERSION",
      "The runner chose an unknown protocol version.",
      "Upgrade the client.",
    );
  }
  if (!token.key.hasModulus(opened.ownerKey)) {
    throw new VeilError(
      "WRONG_TOKEN",
      "The token is not this model's.",
      "Ask the owner for this model's current token.",
    );
  }
  if (known && known.version !== opened.version)
    throw malformed("The runner opened another version of the model.");
  const schema = known?.schema ?? new Schema(Buffer.from(opened.schema).toString());
  const { classes, width, choices, numbers } = opened.shape ?? {};
  if (!isDeepStrictEqual({ classes, width, choices, numbers }, schema.shape)) {
    throw malformed("The model's shape is not its schema's.");
  }
  return known ?? { version: opened.version, schema, plan: new Plan(schema.shape) };
}

export class Session {
  readonly model: Model;
  readonly #id: Uint8Array;
  readonly #table: Uint32Array;
  readonly #receiver: OtReceiver;
  #treesAccepted = false;

  private constructor(model: Model, id: Uint8Array, table: Uint32Array, receiver: OtReceiver) {
    this.model = model;
    this.#id = id;
    this.#table = table;
    this.#receiver = receiver;
  }

  static async open(runner: Runner, options: CallOptions, token: Token, known?: Model): Promise<Session> {
    const sender = new BaseSender();
    const { owner, name, key } = token;
    const request = {
      protocolVersions: [PROTOCOL_VERSION],
      owner,
      name,
      ownerKeyId: key.id,
      point: sender.point,
    };
    const refused = new AbortController();
    const signal = options.signal ? AbortSignal.any([options.signal, refused.signal]) : refused.signal;
    const replies = runner.openSession(
      { ...request, version: known?.version },
      { ...options, signal, timeoutMs: OPEN_TIMEOUT_MS },
    );
    const chunks: Uint8Array[] = [];
    let header: { model: Model; opened: Opened; awaited: number } | undefined;
    try {
      for await (const { part } of replies) {
        if (!header && part.case === "session") {
          const model = modelOf(part.value, token, known);
          header = { model, opened: part.value, awaited: encryptedTableBytes(key, model.plan) };
        } else if (header && part.case === "ciphertexts" && part.value.length <= header.awaited) {
          header.awaited -= part.value.length;
          chunks.push(part.value);
        } else throw malformed("The runner sent an unexpected message.");
      }
    } catch (error) {
      refused.abort();
      throw error;
    }
    if (!header) throw malformed("The runner sent no session.");
    const { model, opened } = header;
    const receiver = new OtReceiver(opened.sessionId, sender.keys(opened.sessionId, opened.points));
    return new Session(
      model,
      opened.sessionId,
      await openTable(key, model.plan, Buffer.concat(chunks)),
      receiver,
    );
  }

  /** Each row's class. Only one call may run at a time. */
  async classify(runner: Runner, options: CallOptions, rows: Rows, rowsAhead: number): Promise<Uint32Array> {
    const round = new Round(this.model.plan, this.#table, this.#receiver, rows);
    const trees = this.#treesAccepted ? undefined : this.#receiver.trees;
    const batch = { sessionId: this.#id, rows: rows.count, rowsAhead: BigInt(rowsAhead), trees };
    const scores = await runner.score({ batch, extension: round.extension, flips: round.flips }, options);
    this.#treesAccepted = true;
    const flips = round.scored(scores);
    return round.decided(await runner.decide({ sessionId: this.#id, ticket: scores.ticket, flips }, options));
  }

  async close(runner: Runner, options: CallOptions): Promise<void> {
    await runner.closeSession({ sessionId: this.#id }, options);
  }
}
