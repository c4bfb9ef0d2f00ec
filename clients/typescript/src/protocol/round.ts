import { malformed } from "../errors.js";
import type { OtPool, OtReceiver } from "./extension.js";
import { evaluate, type GarbledCircuit } from "./garbled.js";
import type { Plan, Rows } from "./plan.js";
import { type ScoreReply, Scoring } from "./scoring.js";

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

/** One Score and its Decide, without I/O. */
export class Round {
  readonly extension: Uint8Array;
  readonly flips: Uint8Array;
  readonly #plan: Plan;
  readonly #rows: number;
  readonly #pool: OtPool;
  readonly #scoring: Scoring;
  #keys: Uint32Array;

  constructor(plan: Plan, table: Uint32Array, receiver: OtReceiver, rows: Rows, nonce?: Uint8Array) {
    this.#plan = plan;
    this.#rows = rows.count;
    this.#scoring = new Scoring(plan, table, rows);
    ({ pool: this.#pool, message: this.extension } = receiver.extend(
      (plan.scoreBits + plan.decideBits) * rows.count,
      nonce,
    ));
    ({ keys: this.#keys, flips: this.flips } = this.#pool.choose(this.#scoring.choiceBits()));
  }

  /** Returns Decide's flips. */
  scored(reply: ScoreReply): Uint8Array {
    const shares = this.#scoring.shares(this.#keys, reply);
    const { keys, flips } = this.#pool.choose(differenceBits(this.#plan, shares, this.#rows));
    this.#keys = keys;
    return flips;
  }

  /** Returns each row's class. */
  decided(reply: GarbledCircuit): Uint32Array {
    const indexes = evaluate(this.#plan.circuit, this.#rows, this.#keys, reply);
    if (indexes.some((index) => index >= this.#plan.shape.classes))
      throw malformed("The result is not a class.");
    return indexes;
  }
}
