import { malformed } from "../errors.js";
import type { OtPool, OtReceiver } from "./extension.js";
import { evaluate, type GarbledCircuit } from "./garbled.js";
import type { Plan, Rows } from "./plan.js";
import type { Primitives } from "./primitives.js";
import { Scoring } from "./scoring.js";
import { Permutation } from "./symmetric.js";

/** What the user holds for the length of a session. */
export interface SessionState {
  primitives: Primitives;
  plan: Plan;
  /** The user's share of the table. */
  table: Uint32Array;
  receiver: OtReceiver;
}

export interface ScoreReply {
  hashKey: Uint8Array;
  tables: Uint8Array;
}

/** The bits of the differences between shares, in the order [bit][number][row]. */
function differenceBits(
  { columns, limbs, differences, shape }: Plan,
  shares: Uint32Array,
  rows: number,
): Uint8Array {
  const bits = new Uint8Array(shape.width * differences.length * rows);
  differences.forEach(([plus, minus], number) => {
    for (let row = 0; row < rows; row++) {
      const share = (of: number, limb: number) => (of ? shares[(row * columns + of - 1) * limbs + limb] : 0);
      for (let limb = 0, carry = 1; limb < limbs; limb++) {
        const total = share(plus, limb) + (~share(minus, limb) >>> 0) + carry;
        carry = (total / 2 ** 32) | 0;
        for (let bit = 32 * limb; bit < Math.min(32 * limb + 32, shape.width); bit++) {
          bits[(bit * differences.length + number) * rows + row] = (total >>> (bit & 31)) & 1;
        }
      }
    }
  });
  return bits;
}

/** The user's side of Decide. Its shares of the scores go in, and it learns each row's best class alone. */
export class Decision {
  /** Decide's request. */
  readonly flips: Uint8Array;
  readonly #session: SessionState;
  readonly #rows: number;
  readonly #inputLabels: Uint32Array;

  constructor(session: SessionState, pool: OtPool, shares: Uint32Array, rows: number) {
    const { keys, flips } = pool.choose(differenceBits(session.plan, shares, rows));
    this.flips = flips;
    this.#session = session;
    this.#rows = rows;
    this.#inputLabels = keys;
  }

  /** Each row's class. */
  finish(reply: GarbledCircuit): Uint32Array {
    const { primitives, plan } = this.#session;
    const indexes = evaluate(primitives, plan.circuit, this.#rows, this.#inputLabels, reply);
    if (indexes.some((index) => index >= plan.shape.classes)) throw malformed("The result is not a class.");
    return indexes;
  }
}

/** The user's side of Score: its request, and the step that takes its reply. */
export interface PendingScore {
  extension: Uint8Array;
  flips: Uint8Array;
  finish(reply: ScoreReply): Decision;
}

/** One extension gives the OTs of both calls. `nonce` is 16 fresh random bytes. */
export async function startScore(
  session: SessionState,
  rows: Rows,
  nonce: Uint8Array,
): Promise<PendingScore> {
  const { primitives, plan, table, receiver } = session;
  const scoring = new Scoring(plan, table, rows);
  const { pool, message } = await receiver.extend((plan.scoreBits + plan.decideBits) * rows.count, nonce);
  const { keys, flips } = pool.choose(scoring.choiceBits());
  return {
    extension: message,
    flips,
    finish({ hashKey, tables }) {
      const shares = scoring.shares(keys, new Permutation(primitives, hashKey), tables);
      return new Decision(session, pool, shares, rows.count);
    },
  };
}
