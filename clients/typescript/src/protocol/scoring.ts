/**
 * The user's side of the lookups. It ends with an additive share of each score, which alone is random, and the
 * runner learns nothing of the row. Every row takes the same steps, whatever its values.
 */
import { expectLength } from "../errors.js";
import type { Lookups, Plan } from "./plan.js";
import type { Rows } from "./shape.js";
import type { Permutation } from "./symmetric.js";

/** The entry that each row picks, in the order [lookup][row]. */
function indexesOf(plan: Plan, { terms, shifts, levels }: Lookups, rows: Rows): Uint32Array {
  const indexes = new Uint32Array(terms.length * rows.count);
  for (let lookup = 0, at = 0; lookup < terms.length; lookup++) {
    for (let row = 0; row < rows.count; row++) {
      indexes[at++] = (rows.terms[row * plan.terms + terms[lookup]] >>> shifts[lookup]) & ((1 << levels) - 1);
    }
  }
  return indexes;
}

/** For each byte of a value: where the first value's lies in a message, and how far apart values are. */
function planesOf(valueBytes: number, values: number): { starts: number[]; strides: number[] } {
  const starts: number[] = [];
  const strides: number[] = [];
  for (let size = 16; size; size >>= 1) {
    const plane = starts.length * values;
    for (let byte = 0; byte < (valueBytes & size); byte++) {
      starts.push(plane + byte);
      strides.push(size);
    }
  }
  return { starts, strides };
}

export class Scoring {
  readonly #plan: Plan;
  readonly #table: Uint32Array;
  readonly #rows: number;
  readonly #spans: { lookups: Lookups; indexes: Uint32Array }[];

  constructor(plan: Plan, table: Uint32Array, rows: Rows) {
    this.#plan = plan;
    this.#table = table;
    this.#rows = rows.count;
    this.#spans = Array.from(plan.spans(rows.count), (lookups) => ({
      lookups,
      indexes: indexesOf(plan, lookups, rows),
    }));
  }

  choiceBits(): Uint8Array {
    const bits = new Uint8Array(this.#plan.scoreBits * this.#rows);
    let at = 0;
    for (const { lookups, indexes } of this.#spans) {
      for (let level = 0; level < lookups.levels; level++) {
        for (let i = 0; i < indexes.length; i++) bits[at++] = (indexes[i] >>> level) & 1;
      }
    }
    return bits;
  }

  /** The user's shares of the scores, in the order [row][column][limb]. Bits above the width mean nothing. */
  shares(keys: Uint32Array, permutation: Permutation, tables: Uint8Array): Uint32Array {
    const { columns, limbs, padBlocks, valueBytes, tableBytes } = this.#plan;
    expectLength("The tables", tables, tableBytes * this.#rows);
    const shares = new Uint32Array(this.#rows * columns * limbs);
    for (let i = 0; i < shares.length; i++) shares[i] = this.#table[i % (columns * limbs)];
    let key = 0;
    let tweak = 0;
    let byte = 0;
    for (const { lookups, indexes } of this.#spans) {
      const { entries, levels } = lookups;
      const pads = this.#pads(permutation, keys.subarray(key), tweak, levels, indexes);
      this.#add(shares, lookups, indexes, pads, tables.subarray(byte));
      key += 4 * levels * indexes.length;
      tweak += entries * levels * padBlocks * indexes.length;
      byte += (entries - 1) * columns * indexes.length * valueBytes;
    }
    return shares;
  }

  /** A span's pads, in the order [lookup][row][block]. */
  #pads(
    permutation: Permutation,
    keys: Uint32Array,
    first: number,
    levels: number,
    indexes: Uint32Array,
  ): Uint32Array {
    const { padBlocks } = this.#plan;
    const picks = indexes.length;
    const tweaks = new Uint32Array(levels * picks * padBlocks);
    const blocks = new Uint32Array(4 * tweaks.length);
    for (let level = 0, at = 0; level < levels; level++) {
      for (let pick = 0; pick < picks; pick++) {
        for (let block = 0; block < padBlocks; block++, at++) {
          tweaks[at] = first + ((indexes[pick] * levels + level) * padBlocks + block) * picks + pick;
          for (let i = 0; i < 4; i++) blocks[4 * at + i] = keys[4 * (level * picks + pick) + i];
        }
      }
    }
    const hashes = permutation.hash(blocks, tweaks);
    const size = 4 * picks * padBlocks;
    for (let i = hashes.length - 1; i >= size; i--) hashes[i - size] ^= hashes[i];
    return hashes;
  }

  /** Adds each lookup's pad to the shares and, unless the row picks entry 0, the sent and the own value of its entry. */
  #add(
    shares: Uint32Array,
    { entries, lines, shifts }: Lookups,
    indexes: Uint32Array,
    pads: Uint32Array,
    message: Uint8Array,
  ): void {
    const { columns, limbs, padBlocks, valueBytes } = this.#plan;
    const table = this.#table;
    const rows = this.#rows;
    const picks = indexes.length;
    const { starts, strides } = planesOf(valueBytes, (entries - 1) * columns * picks);
    for (let lookup = 0, pick = 0; lookup < lines.length; lookup++) {
      const shift = shifts[lookup];
      for (let row = 0; row < rows; row++, pick++) {
        // For entry 0, entry 1 is read and then masked away.
        const mask = -indexes[pick] >> 31;
        const entry = (indexes[pick] - 1) & mask;
        for (let column = 0; column < columns; column++) {
          const value = (entry * columns + column) * picks + pick;
          const own = ((lines[lookup] + entry) * columns + column) * limbs;
          for (let limb = 0, carry = 0, lower = 0; limb < limbs; limb++) {
            let sent = 0;
            for (let byte = Math.min(4 * limb + 4, valueBytes) - 1; byte >= 4 * limb; byte--) {
              sent = (sent << 8) | message[starts[byte] + value * strides[byte]];
            }
            const shifted = (table[own + limb] << shift) | ((lower >>> 1) >>> (31 - shift));
            const at = (row * columns + column) * limbs + limb;
            const pad = pads[4 * padBlocks * pick + column * limbs + limb];
            const total = shares[at] + pad + ((sent & mask) >>> 0) + ((shifted & mask) >>> 0) + carry;
            shares[at] = total;
            carry = (total / 2 ** 32) | 0;
            lower = table[own + limb];
          }
        }
      }
    }
  }
}
