/**
 * The sender of 128 base OTs. It learns both keys of each OT, and not which one the runner holds.
 * The Edwards arithmetic on the runner's points is public; the platform's X25519 applies the secret.
 */
import type { EdwardsPoint } from "@noble/curves/abstract/edwards.js";
import { ed25519 } from "@noble/curves/ed25519.js";
import { bytesToNumberLE, concatBytes } from "@noble/curves/utils.js";

import { expectLength, VeilError } from "../errors.js";
import type { Primitives } from "./primitives.js";
import { deriveKey, digest, toWords } from "./symmetric.js";

const { Point } = ed25519;
const { Fp, Fn } = Point;
const MONTGOMERY_A = 486662n;
/** A copy of the base point, for which the library builds no table: one use would not repay it. */
const BASE = Point.fromAffine(Point.BASE.toAffine());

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
      // The two candidates for u are -A / d and A / d - A. Each gives y = (u - 1) / (u + 1).
      const r = BigInt.asUintN(255, bytesToNumberLE(input));
      const d = Fp.create(1n + 2n * r * r);
      const numerators = [-MONTGOMERY_A, MONTGOMERY_A - MONTGOMERY_A * d];
      return numerators.map((numerator): [bigint, bigint] => [numerator - d, numerator + d]);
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
  readonly #primitives: Primitives;
  readonly #secret: Uint8Array;

  /** `secret` is 32 random bytes. */
  constructor(primitives: Primitives, secret: Uint8Array) {
    const clamped = Uint8Array.from(secret);
    clamped[0] &= 248;
    clamped[31] = (clamped[31] & 127) | 64;
    this.point = BASE.multiply(Fn.create(bytesToNumberLE(clamped))).toBytes();
    this.#primitives = primitives;
    this.#secret = clamped;
  }

  /** Both keys of each OT, as blocks in the order [b][i]. */
  async keys(sessionId: Uint8Array, points: Uint8Array): Promise<Uint32Array> {
    expectLength("The base OTs' points", points, 128 * 64);
    const context = concatBytes(sessionId, this.point);
    const transfers = Array.from({ length: 256 }, (_, at) => {
      const choice = at >> 7;
      const index = at & 127;
      const pair = points.subarray(64 * index, 64 * index + 64);
      const halves = [pair.subarray(0, 32), pair.subarray(32)];
      return { name: Uint8Array.of(index, choice), pair, own: halves[choice], other: halves[1 - choice] };
    });
    const offsets = fromUniform(
      transfers.map(({ name, other }) => digest("base-point", context, name, other)),
    );
    const agree = await this.#primitives.x25519(this.#secret);
    try {
      const sums = transfers.map(({ own }, at) => Point.fromBytes(own).add(offsets[at]));
      const montgomery = quotients(sums.map(({ Y, Z }) => [Z + Y, Z - Y]));
      const shared = await Promise.all(montgomery.map(async (u) => agree(Fp.toBytes(u))));
      const keys = transfers.map(({ name, pair }, at) =>
        deriveKey("base-key", context, name, pair, shared[at]),
      );
      return toWords(concatBytes(...keys));
    } catch {
      throw new VeilError("INVALID_POINT", "The runner sent an invalid point.");
    }
  }
}
