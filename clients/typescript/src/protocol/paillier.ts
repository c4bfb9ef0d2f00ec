import { invert, mod, pow } from "@noble/curves/abstract/modular.js";
import { bitLen, bytesToHex, bytesToNumberBE, equalBytes, numberToVarBytesBE } from "@noble/curves/utils.js";
import { sha256 } from "@noble/hashes/sha2.js";

import { VeilError } from "../errors.js";

interface Factor {
  prime: bigint;
  order: bigint;
}

function decryptor({ prime, order }: Factor, cofactor: bigint): (ciphertext: bigint) => bigint {
  const square = prime * prime;
  const scale = invert(order * cofactor, prime);
  return (ciphertext) => ((pow(ciphertext % square, order, square) / prime) * scale) % prime;
}

/** The owner's Paillier key. BigInt arithmetic is not constant-time. */
export class PrivateKey {
  readonly id: string;
  readonly bits: number;
  readonly #modulus: Uint8Array;
  readonly #square: bigint;
  readonly #decrypt: (ciphertext: bigint) => bigint;

  constructor(p: Factor, q: Factor) {
    const n = p.prime * q.prime;
    this.bits = bitLen(n);
    if (this.bits < 2048) {
      throw new VeilError(
        "WEAK_KEY",
        "The token's key has under 2048 bits.",
        "Ask the owner to publish again.",
      );
    }
    this.#modulus = numberToVarBytesBE(n);
    this.#square = n * n;
    this.id = bytesToHex(sha256(this.#modulus).subarray(0, 16));
    const moduloP = decryptor(p, q.prime);
    const moduloQ = decryptor(q, p.prime);
    const inverse = invert(q.prime, p.prime);
    this.#decrypt = (ciphertext) => {
      // The Chinese remainder theorem.
      const low = moduloQ(ciphertext);
      return low + q.prime * mod((moduloP(ciphertext) - low) * inverse, p.prime);
    };
  }

  get ciphertextBytes(): number {
    return 2 * this.#modulus.length;
  }

  hasModulus(modulus: Uint8Array): boolean {
    return equalBytes(modulus, this.#modulus);
  }

  /** Fails only on what is public, so that the sender learns nothing of the key. */
  decrypt(bytes: Uint8Array): bigint {
    const ciphertext = bytesToNumberBE(bytes);
    if (ciphertext === 0n || ciphertext >= this.#square) {
      throw new VeilError("CIPHERTEXT_OUT_OF_RANGE", "A ciphertext of the model is out of range.");
    }
    return this.#decrypt(ciphertext);
  }
}
