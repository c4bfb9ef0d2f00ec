/** The user's side of one chunk of rows, by either route, without I/O. */
import { concatBytes } from "@noble/hashes/utils.js";

import { Decision } from "./decision.js";
import type { OtReceiver } from "./extension.js";
import type { Plan } from "./plan.js";
import type { Primitives } from "./primitives.js";
import { Scoring } from "./scoring.js";
import { type Rows, termsOf } from "./shape.js";
import type { EncryptedTable } from "./sparse.js";
import { Permutation, toBytes, toWords } from "./symmetric.js";

/** What the user holds for the length of a session. */
export interface SessionState {
  primitives: Primitives;
  /** The user's share of the table. */
  table: Uint32Array;
  receiver: OtReceiver;
}

export interface ScoreRequest {
  extension: Uint8Array;
  flips: Uint8Array;
}

export interface ScoreReply {
  hashKey: Uint8Array;
  tables: Uint8Array;
}

export interface PendingScore {
  request: ScoreRequest;
  finish(reply: ScoreReply): Decision;
}

export interface SparseRequest extends ScoreRequest {
  digests: Uint8Array;
}

/** One extension gives the OTs of both Score and Decide. `nonce` is 16 fresh random bytes. */
export async function startScore(
  session: SessionState,
  plan: Plan,
  rows: Rows,
  nonce: Uint8Array,
): Promise<PendingScore> {
  const { primitives, table, receiver } = session;
  const scoring = new Scoring(plan, table, rows);
  const { pool, message } = await receiver.extend(
    (plan.scoreBits + plan.decision.inputBits) * rows.count,
    nonce,
  );
  const { keys, flips } = pool.choose(scoring.choiceBits());
  return {
    request: { extension: message, flips },
    finish({ hashKey, tables }) {
      const shares = scoring.shares(keys, new Permutation(primitives, hashKey), tables);
      return new Decision(plan.decision, pool, shares, rows.count);
    },
  };
}

/** The shares need no answer from the runner, so one call carries the digests and the circuit's inputs. */
export async function startSparse(
  { receiver }: SessionState,
  table: EncryptedTable,
  rows: Rows,
  randomness: { nonce: Uint8Array; noise: Uint8Array[] },
): Promise<{ request: SparseRequest; decision: Decision }> {
  const terms = termsOf(table.plan.shape);
  const scored = randomness.noise.map((noise, row) =>
    table.score(rows.terms.subarray(row * terms, (row + 1) * terms), noise),
  );
  const shares = toWords(concatBytes(...scored.map((row) => toBytes(row.shares))));
  const { pool, message } = await receiver.extend(
    table.plan.decision.inputBits * rows.count,
    randomness.nonce,
  );
  const decision = new Decision(table.plan.decision, pool, shares, rows.count);
  const digests = concatBytes(...scored.map(({ digest }) => digest));
  return { request: { digests, extension: message, flips: decision.flips }, decision };
}
