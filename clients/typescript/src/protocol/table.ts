import { expectLength } from "../errors.js";
import type { PrivateKey } from "./paillier.js";
import type { Primitives } from "./primitives.js";
import { limbsOf, linesOf, setLimbs, type Shape } from "./shape.js";

/** The values in one plaintext. Each has a spare bit, for the carry of its mask. */
function slotsOf(key: PrivateKey, { width }: Shape): number {
  return Math.floor((key.bits - 1) / (width + 1));
}

function valuesOf(shape: Shape): number {
  return linesOf(shape) * (shape.classes - 1);
}

export function encryptedTableBytes(key: PrivateKey, shape: Shape): number {
  return Math.ceil(valuesOf(shape) / slotsOf(key, shape)) * key.ciphertextBytes;
}

/** The user's share of the table, which alone is random, as words in the order [line][column][limb]. */
export async function openTable(
  primitives: Primitives,
  key: PrivateKey,
  shape: Shape,
  ciphertexts: Uint8Array,
): Promise<Uint32Array> {
  expectLength("The encrypted table", ciphertexts, encryptedTableBytes(key, shape));
  const { width } = shape;
  const limbs = limbsOf(width);
  const table = new Uint32Array(valuesOf(shape) * limbs);
  for (let from = 0, at = 0; from < ciphertexts.length; from += key.ciphertextBytes) {
    let plaintext = key.decrypt(ciphertexts.subarray(from, from + key.ciphertextBytes));
    for (let slot = slotsOf(key, shape); slot > 0 && at < table.length; slot--, at += limbs) {
      setLimbs(table, at, limbs, BigInt.asUintN(width, plaintext));
      plaintext >>= BigInt(width + 1);
    }
    await primitives.pause(); // a large table must not stall the program's other work
  }
  return table;
}
