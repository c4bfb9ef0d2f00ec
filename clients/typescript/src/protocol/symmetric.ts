/** Hashes and AES. A list of blocks is a Uint32Array with four little-endian words for each. */
import { sha256 } from "@noble/hashes/sha2.js";
import { utf8ToBytes } from "@noble/hashes/utils.js";

import { expectLength } from "../errors.js";
import type { Primitives } from "./primitives.js";

export function toBytes(words: Uint32Array): Uint8Array {
  return new Uint8Array(words.buffer, words.byteOffset, words.byteLength);
}

export function toWords(bytes: Uint8Array): Uint32Array {
  const aligned = bytes.byteOffset % 4 ? new Uint8Array(bytes) : bytes;
  return new Uint32Array(aligned.buffer, aligned.byteOffset, aligned.length / 4);
}

export function bigEndian64(value: number): Uint8Array {
  const bytes = new Uint8Array(8);
  for (let at = 7, rest = value; rest > 0; at--, rest = Math.floor(rest / 256)) bytes[at] = rest % 256;
  return bytes;
}

/** SHA-256 of the label and the parts, each after its length, so that no two lists give the same input. */
export function digest(label: string, ...parts: Uint8Array[]): Uint8Array {
  const hash = sha256.create();
  for (const part of [utf8ToBytes(`veilml/v1/${label}`), ...parts])
    hash.update(bigEndian64(part.length)).update(part);
  return hash.digest();
}

export function deriveKey(label: string, ...parts: Uint8Array[]): Uint8Array {
  return digest(label, ...parts).subarray(0, 16);
}

/** The AES-256-CTR key stream, from a counter of zero. */
export async function keyStream(key: Uint8Array, length: number): Promise<Uint8Array> {
  const secret = await crypto.subtle.importKey("raw", Uint8Array.from(key), "AES-CTR", false, ["encrypt"]);
  const mode = { name: "AES-CTR", counter: new Uint8Array(16), length: 128 };
  return new Uint8Array(await crypto.subtle.encrypt(mode, secret, new Uint8Array(length)));
}

export function xorInto(target: Uint32Array, other: Uint32Array): Uint32Array {
  for (let i = 0; i < target.length; i++) target[i] ^= other[i];
  return target;
}

export function bitAt(bytes: Uint8Array, position: number): number {
  return (bytes[position >>> 3] >>> (position & 7)) & 1;
}

/** AES-128 under one key, on many blocks at once. */
export class Permutation {
  readonly #encrypt: (blocks: Uint8Array) => Uint8Array;

  constructor(primitives: Primitives, key: Uint8Array) {
    expectLength("A key", key, 16);
    this.#encrypt = primitives.aes(key);
  }

  apply(blocks: Uint32Array): Uint32Array {
    return toWords(this.#encrypt(toBytes(blocks)));
  }

  /** `length` blocks from each seed, in the order [seed][block]. */
  expand(seeds: Uint32Array, length: number): Uint32Array {
    const counters = new Uint32Array(seeds.length * length);
    for (let seed = 0, at = 0; seed < seeds.length; seed += 4) {
      for (let j = 0; j < length; j++, at += 4) {
        const first = seeds[seed] + j;
        const second = seeds[seed + 2] + j;
        counters[at] = first;
        counters[at + 1] = seeds[seed + 1] + ((first / 2 ** 32) | 0);
        counters[at + 2] = second;
        counters[at + 3] = seeds[seed + 3] + ((second / 2 ** 32) | 0);
      }
    }
    return xorInto(this.apply(counters), counters);
  }

  /** H of each block under `tweaks[i]`, or under `tweaks + i`. A call's size limit keeps tweaks under 2^31. */
  hash(blocks: Uint32Array, tweaks: Uint32Array | number): Uint32Array {
    const once = this.apply(blocks);
    const tweaked = once.slice();
    for (let i = 0; 4 * i < blocks.length; i++) {
      const tweak = typeof tweaks === "number" ? tweaks + i : tweaks[i];
      tweaked[4 * i] ^= 2 * tweak;
      tweaked[4 * i + 2] ^= 2 * tweak + 1;
    }
    return xorInto(this.apply(tweaked), once);
  }
}
