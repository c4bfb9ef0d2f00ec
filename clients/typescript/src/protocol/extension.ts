/**
 * The receiver of SoftSpokenOT (Roy, ePrint 2022/192), with groups of two base OTs. For each OT it learns
 * the key of its own choice bit, and the runner learns nothing of that bit.
 */
import { concatBytes } from "@noble/hashes/utils.js";

import type { Primitives } from "./primitives.js";
import { bigEndian64, bitAt, deriveKey, digest, Permutation, toBytes, xorInto } from "./symmetric.js";

const GROUPS = 64;

/** Transposes 32 by 32 bits in place, by swapping ever smaller blocks (Eklundh's method). */
function transpose32(square: Int32Array): void {
  for (let half = 16, mask = 0xffff; half; half >>= 1, mask ^= mask << half) {
    for (let i = 0; i < 32; i = (i + half + 1) & ~half) {
      const swapped = ((square[i] >>> half) ^ square[i + half]) & mask;
      square[i] ^= swapped << half;
      square[i + half] ^= swapped;
    }
  }
}

/** The first `count` OTs' keys, from 128 columns of `words` words. */
function keysOf(columns: Uint32Array, words: number, count: number): Uint32Array {
  const used = Math.ceil(count / 32);
  const keys = new Uint32Array(128 * used);
  const square = new Int32Array(32);
  for (let word = 0; word < used; word++) {
    for (let quarter = 0; quarter < 4; quarter++) {
      for (let i = 0; i < 32; i++)
        square[i] = columns[(8 * (i & 15) + 2 * quarter + (i >> 4)) * words + word];
      transpose32(square);
      for (let i = 0; i < 32; i++) keys[128 * word + 4 * i + quarter] = square[i];
    }
  }
  return keys;
}

export interface Chosen {
  keys: Uint32Array;
  flips: Uint8Array;
}

/** Random OTs, each used once and in order. */
export class OtPool {
  #used = 0;
  readonly #keys: Uint32Array;
  readonly #random: Uint8Array;

  constructor(keys: Uint32Array, random: Uint8Array) {
    this.#keys = keys;
    this.#random = random;
  }

  /** Takes one OT for each byte of `choices`, which is 0 or 1. */
  choose(choices: Uint8Array): Chosen {
    const first = this.#used;
    this.#used += choices.length;
    const flips = new Uint8Array(Math.ceil(choices.length / 8));
    for (let i = 0; i < choices.length; i++)
      flips[i >>> 3] |= (choices[i] ^ bitAt(this.#random, first + i)) << (i & 7);
    return { keys: this.#keys.subarray(4 * first, 4 * this.#used), flips };
  }
}

/** Made from both keys of each base OT. The names are those of "Trees" in docs/protocol.md. */
export class OtReceiver {
  /** What lets the runner rebuild all but one leaf of each group, and check them. */
  readonly trees: Uint8Array;
  readonly #primitives: Primitives;
  readonly #sessionId: Uint8Array;
  readonly #seeds = new Uint32Array(4 * GROUPS * 4);

  constructor(primitives: Primitives, sessionId: Uint8Array, baseKeys: Uint32Array) {
    this.#primitives = primitives;
    this.#sessionId = sessionId;
    const permutation = new Permutation(primitives, deriveKey("ot-trees", sessionId));
    const baseKey = (b: number, i: number) => baseKeys.subarray(4 * (128 * b + i), 4 * (128 * b + i + 1));
    const hints = new Uint32Array(2 * GROUPS * 4);
    const proofs = new Uint32Array(4 * GROUPS * 8);
    const sums = new Uint32Array(GROUPS * 8);
    for (let g = 0; g < GROUPS; g++) {
      const children = [1, 0].map((b) => permutation.expand(baseKey(b, g), 2));
      const leaves = [0, 1, 2, 3].map((v) => children[v & 1].subarray(4 * (v >> 1), 4 * (v >> 1) + 4));
      for (const b of [0, 1]) {
        const siblings = xorInto(leaves[2 * b].slice(), leaves[2 * b + 1]);
        hints.set(xorInto(siblings, baseKey(1 - b, GROUPS + g)), 4 * (b * GROUPS + g));
      }
      leaves.forEach((leaf, v) => {
        const grown = permutation.expand(leaf, 3);
        this.#seeds.set(grown.subarray(0, 4), 4 * (v * GROUPS + g));
        proofs.set(grown.subarray(4), 8 * (v * GROUPS + g));
        xorInto(sums.subarray(8 * g, 8 * g + 8), grown.subarray(4));
      });
    }
    this.trees = concatBytes(toBytes(hints), toBytes(sums), digest("ot-leaves", toBytes(proofs)));
  }

  /** `nonce` is 16 fresh random bytes. One used twice would show the runner how two rows differ. */
  async extend(count: number, nonce: Uint8Array): Promise<{ pool: OtPool; message: Uint8Array }> {
    const words = 4 * (Math.ceil(count / 128) + 1);
    const size = GROUPS * words;
    const streams = new Permutation(this.#primitives, deriveKey("ot-streams", this.#sessionId, nonce)).expand(
      this.#seeds,
      words / 4,
    );
    // In place, the four streams of each group become u and the two halves of the columns.
    for (let i = 0; i < size; i++) {
      const last = streams[3 * size + i];
      streams[size + i] ^= last;
      streams[2 * size + i] ^= last;
      streams[i] ^= streams[size + i] ^ streams[2 * size + i] ^ last;
    }
    const random = streams.slice(0, words);
    const columns = streams.subarray(size, 3 * size);
    for (let at = words; at < size; at += words) for (let i = 0; i < words; i++) streams[at + i] ^= random[i];
    const matrix = toBytes(streams.subarray(words, size));
    // The consistency check: a hash, keyed by all that is sent, of the choice bits and of every column.
    const checkKey = deriveKey("ot-check", this.#sessionId, nonce, bigEndian64(count), matrix);
    const checked = Array.from({ length: 2 * GROUPS }, (_, column) =>
      columns.subarray(column * words, (column + 1) * words),
    );
    const [choicesTag, ...columnTags] = await this.#primitives.gmac(
      checkKey,
      [random, ...checked].map(toBytes),
    );
    return {
      pool: new OtPool(keysOf(columns, words, count), toBytes(random)),
      message: concatBytes(nonce, matrix, choicesTag, digest("ot-tags", concatBytes(...columnTags))),
    };
  }
}
