import { expectLength } from "../errors.js";
import type { PrivateKey } from "./paillier.js";
import type { Plan } from "./plan.js";
import type { Primitives } from "./primitives.js";

function slotsOf(key: PrivateKey, plan: Plan): number {
  return Math.floor((key.bits - 1) / (plan.shape.width + 1));
}

export function encryptedTableBytes(key: PrivateKey, plan: Plan): number {
  return Math.ceil((plan.lines * plan.columns) / slotsOf(key, plan)) * key.ciphertextBytes;
}

/** The user's share of the table, which alone is random, as words in the order [line][column][limb]. */
export async function openTable(
  primitives: Primitives,
  key: PrivateKey,
  plan: Plan,
  ciphertexts: Uint8Array,
): Promise<Uint32Array> {
  expectLength("The encrypted table", ciphertexts, encryptedTableBytes(key, plan));
  const { width } = plan.shape;
  const table = new Uint32Array(plan.lines * plan.columns * plan.limbs);
  for (let from = 0, at = 0; from < ciphertexts.length; from += key.ciphertextBytes) {
    let plaintext = key.decrypt(ciphertexts.subarray(from, from + key.ciphertextBytes));
    for (let slot = slotsOf(key, plan); slot > 0 && at < table.length; slot--) {
      const value = BigInt.asUintN(width, plaintext);
      for (let limb = 0; limb < plan.limbs; limb++)
        table[at++] = Number(BigInt.asUintN(32, value >> BigInt(32 * limb)));
      plaintext >>= BigInt(width + 1);
    }
    await primitives.pause(); // a large table must not stall the program's other work
  }
  return table;
}
