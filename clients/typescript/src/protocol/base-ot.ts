/** The sender of 128 base OTs. The Edwards arithmetic sees public points only. */
import { createPrivateKey, createPublicKey, diffieHellman, type KeyObject, randomBytes } from "node:crypto";

import type { EdwardsPoint } from "@noble/curves/abstract/edwards.js";
import { ed25519 } from "@noble/curves/ed25519.js";
import { bytesToNumberLE } from "@noble/curves/utils.js";

import { expectLength, VeilError } from "../errors.js";
import { deriveKey, digest, toWords } from "./symmetric.js";

const { Point } = ed25519;
const { Fp, Fn } = Point;
const A = 486662n;
const PKCS8_X25519 = Buffer.from("302e020100300506032b656e04220420", "hex");

function quotients(fractions: [bigint, bigint][]): bigint[] {
  const inverses = Fp.invertBatch(fractions.map(([, below]) => Fp.create(below)));
  return fractions.map(([above], i) => Fp.mul(above, inverses[i]));
}

function pointAt(y: bigint, sign: number): EdwardsPoint {
  const encoded = Fp.toBytes(y);
  encoded[31] |= sign;
  return Point.fromBytes(encoded);
}

/** Elligator 2, on many inputs so that they share their inversions. */
function fromUniform(inputs: Uint8Array[]): EdwardsPoint[] {
  const candidates = quotients(
    inputs.flatMap((input) => {
      const d = Fp.create(1n + 2n * BigInt.asUintN(255, bytesToNumberLE(input)) ** 2n);
      return [-A, A - A * d].map((ud): [bigint, bigint] => [ud - d, ud + d]);
    }),
  );
  return inputs.map((input, i) => {
    // The first u passes the test for a square exactly if its y is on the Edwards curve.
    try {
      return pointAt(candidates[2 * i], input[31] & 0x80).clearCofactor();
    } catch {
      return pointAt(candidates[2 * i + 1], input[31] & 0x80).clearCofactor();
    }
  });
}

export class BaseSender {
  readonly point: Uint8Array;
  readonly #secret: KeyObject;

  constructor(secret: Uint8Array = randomBytes(32)) {
    const clamped = Buffer.from(secret);
    clamped[0] &= 248;
    clamped[31] = (clamped[31] & 127) | 64;
    this.point = Point.BASE.multiply(Fn.create(bytesToNumberLE(clamped))).toBytes();
    this.#secret = createPrivateKey({
      key: Buffer.concat([PKCS8_X25519, clamped]),
      format: "der",
      type: "pkcs8",
    });
  }

  /** Both keys of each OT, as blocks in the order [b][i]. */
  keys(sessionId: Uint8Array, points: Uint8Array): Uint32Array {
    expectLength("The base OTs' points", points, 128 * 64);
    const context = Buffer.concat([sessionId, this.point]);
    const transfers = Array.from({ length: 256 }, (_, at) => {
      const [b, i] = [at >> 7, at & 127];
      const pair = points.subarray(64 * i, 64 * i + 64);
      const halves = [pair.subarray(0, 32), pair.subarray(32)];
      return { name: Uint8Array.of(i, b), pair, own: halves[b], other: halves[1 - b] };
    });
    const offsets = fromUniform(
      transfers.map(({ name, other }) => digest("base-point", context, name, other)),
    );
    try {
      const sums = transfers.map(({ own }, at) => Point.fromBytes(own).add(offsets[at]));
      const shared = quotients(sums.map(({ Y, Z }) => [Z + Y, Z - Y])).map((u) => this.#agree(u));
      const keys = transfers.map(({ name, pair }, at) =>
        deriveKey("base-key", context, name, pair, shared[at]),
      );
      return toWords(Buffer.concat(keys));
    } catch {
      throw new VeilError("INVALID_POINT", "The runner sent an invalid point.");
    }
  }

  /** Throws if the shared secret is zero. */
  #agree(u: bigint): Buffer {
    const x = Buffer.from(Fp.toBytes(u)).toString("base64url");
    const publicKey = createPublicKey({ key: { kty: "OKP", crv: "X25519", x }, format: "jwk" });
    return diffieHellman({ privateKey: this.#secret, publicKey });
  }
}
