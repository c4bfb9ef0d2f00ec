/** The best of K by a garbled circuit. The user's shares of the scores go in, and it learns each row's class alone. */
import { malformed } from "../errors.js";
import { Circuit, differences } from "./circuit.js";
import type { OtPool } from "./extension.js";
import { evaluate, type GarbledCircuit } from "./garbled.js";
import type { Primitives } from "./primitives.js";
import { limbsOf } from "./shape.js";

/** The sizes of the circuit for so many classes, whose scores have `width` bits. */
export class DecisionPlan {
  readonly differences: [number, number][];
  /** The user's input bits for one row, which take an OT each. */
  readonly inputBits: number;
  #circuit: Circuit | undefined;

  constructor(
    readonly classes: number,
    readonly width: number,
  ) {
    this.differences = differences(classes);
    this.inputBits = width * this.differences.length;
  }

  get circuit(): Circuit {
    return (this.#circuit ??= new Circuit(this.classes, this.width));
  }

  /** What the runner counts for one row, against a call's limit. */
  get rowBytes(): number {
    return 1 + 40 * this.inputBits + 32 * this.circuit.andGates;
  }
}

/** The bits of the differences between shares, in the order [bit][number][row]. Class 0's share is zero. */
function differenceBits(
  { classes, width, differences }: DecisionPlan,
  shares: Uint32Array,
  rows: number,
): Uint8Array {
  const limbs = limbsOf(width);
  const bits = new Uint8Array(width * differences.length * rows);
  const limbOfShare = (row: number, klass: number, limb: number) =>
    klass ? shares[(row * (classes - 1) + klass - 1) * limbs + limb] : 0;
  for (const [number, [plus, minus]] of differences.entries()) {
    for (let row = 0; row < rows; row++) {
      // To subtract is to add the complement and one.
      for (let limb = 0, carry = 1; limb < limbs; limb++) {
        const total = limbOfShare(row, plus, limb) + (~limbOfShare(row, minus, limb) >>> 0) + carry;
        carry = (total / 2 ** 32) | 0;
        for (let bit = 32 * limb; bit < Math.min(32 * limb + 32, width); bit++) {
          bits[(bit * differences.length + number) * rows + row] = (total >>> (bit & 31)) & 1;
        }
      }
    }
  }
  return bits;
}

export class Decision {
  /** What the user sends to choose its input labels. To the runner they are random bits. */
  readonly flips: Uint8Array;
  readonly #plan: DecisionPlan;
  readonly #rows: number;
  readonly #inputLabels: Uint32Array;

  /** `shares` is in the order [row][column][limb]. */
  constructor(plan: DecisionPlan, pool: OtPool, shares: Uint32Array, rows: number) {
    const { keys, flips } = pool.choose(differenceBits(plan, shares, rows));
    this.flips = flips;
    this.#plan = plan;
    this.#rows = rows;
    this.#inputLabels = keys;
  }

  /** Each row's class. */
  finish(primitives: Primitives, reply: GarbledCircuit): Uint32Array {
    const indexes = evaluate(primitives, this.#plan.circuit, this.#rows, this.#inputLabels, reply);
    if (indexes.some((index) => index >= this.#plan.classes)) throw malformed("The result is not a class.");
    return indexes;
  }
}
