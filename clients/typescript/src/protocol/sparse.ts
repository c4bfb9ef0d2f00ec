/**
 * Scores of long rows, such as texts, by a lattice product. The runner sends its share of the table encrypted
 * under Ring-LWE, which tells the user nothing. The user answers with one polynomial for each row, its digest,
 * which fresh noise hides from the runner. Each side then holds a noisy share of the row's scores.
 *
 * Every line of the table takes the same steps, so the time does not show a message's length.
 */
import { expectLength } from "../errors.js";
import { bitLength } from "./circuit.js";
import { DecisionPlan } from "./decision.js";
import {
  addProduct,
  balancedDigits,
  bytesToLimbs,
  carried,
  DEGREE,
  LIMB_BITS,
  limbsToBytes,
  reflect,
  type Spectrum,
  Transform,
} from "./polynomials.js";
import { limbsOf, linesOf, setLimbs, type Shape } from "./shape.js";
import { bigEndian64, digest, keyStream, toWords } from "./symmetric.js";

/** The random bytes of one digest: 8 for each coefficient of its two noise polynomials. */
export const NOISE_BYTES = 2 * 8 * DEGREE;
const SEED_BYTES = 32;
const MAX_MODULUS_BITS = 96;
const MAX_TABLE_BYTES = 32 << 20;
/** The bits of results that one key may answer. */
const KEY_BITS = DEGREE / 4;

/** A bound on the sum of the squares of all that multiplies noise: a row, its blinding and the runner's secret. */
function squaredNoiseLength({ choices, numbers, maxLength }: Shape): bigint {
  const byBits = numbers.reduce((total, bits) => total + (2n ** BigInt(bits) - 1n) ** 2n, 0n);
  const stated = BigInt(maxLength) ** 2n;
  return BigInt(1 + choices.length) + (maxLength && stated < byBits ? stated : byBits) + 2n ** 17n;
}

/** The sizes of the sparse calls for one shape. Check `fits` before using the rest. */
export class SparsePlan {
  readonly fits: boolean;
  readonly modulusBits: number;
  /** For each column, b[0] among them. */
  readonly polynomials: number;
  readonly digestBytes: number;
  readonly tableBytes: number;
  readonly rowsPerKey: number;
  /** Its scores have guard bits under them, which absorb the noise. */
  readonly decision: DecisionPlan;

  constructor(readonly shape: Shape) {
    const indexBits = bitLength(shape.classes - 1);
    const guardedWidth = shape.width + indexBits + 2;
    const squaredLength = squaredNoiseLength(shape);
    const lengthBits = Math.ceil((squaredLength - 1n).toString(2).length / 2);
    this.modulusBits = 8 * Math.ceil((guardedWidth + 6 + lengthBits) / 8);
    this.polynomials = 1 + Math.ceil(linesOf(shape) / DEGREE);
    this.digestBytes = (DEGREE * this.modulusBits) / 8;
    this.tableBytes = SEED_BYTES + (shape.classes - 1) * this.polynomials * this.digestBytes;
    this.rowsPerKey = Math.floor(KEY_BITS / indexBits);
    this.decision = new DecisionPlan(shape.classes, guardedWidth);
    const isExact = lengthBits <= 31;
    this.fits =
      shape.classes > 1 &&
      isExact &&
      this.modulusBits <= MAX_MODULUS_BITS &&
      this.tableBytes <= MAX_TABLE_BYTES;
  }
}

function bitCount(word: number): number {
  const pairs = word - ((word >>> 1) & 0x55555555);
  const nibbles = (pairs & 0x33333333) + ((pairs >>> 2) & 0x33333333);
  return Math.imul((nibbles + (nibbles >>> 4)) & 0x0f0f0f0f, 0x01010101) >>> 24;
}

/** A polynomial whose coefficients are the centred binomial of 64 coins. */
function noiseOf(random: Uint8Array): Float64Array {
  const coins = toWords(random);
  const noise = new Float64Array(DEGREE);
  for (let i = 0; i < DEGREE; i++) noise[i] = bitCount(coins[2 * i]) + bitCount(coins[2 * i + 1]) - 32;
  return noise;
}

/** The dot product of `factors` and wide integers. Limb l of integer i is `limbs[l * limbStep + i * step]`. */
function dotProduct(
  factors: Float64Array,
  limbs: Uint16Array,
  layout: { limbCount: number; limbStep: number; step: number },
): bigint {
  const { limbCount, limbStep, step } = layout;
  let total = 0n;
  for (let limb = 0; limb < limbCount; limb++) {
    // N factors of length 2^31 add up to at most 2^37, so that a double holds each part exactly.
    for (let first = 0; first < factors.length; first += DEGREE) {
      const end = Math.min(first + DEGREE, factors.length);
      let part = 0;
      for (let i = first; i < end; i++) part += factors[i] * limbs[limb * limbStep + i * step];
      total += BigInt(part) << BigInt(LIMB_BITS * limb);
    }
  }
  return total;
}

/** The user's end of one of the runner's keys. */
export class EncryptedTable {
  readonly plan: SparsePlan;
  readonly #transform = new Transform();
  /** The public polynomials a[j], as [j][digit]. */
  readonly #publicSpectra: Spectrum[][];
  /** For each column, the polynomials b[j] as [limb][j][coefficient]. */
  readonly #ciphertexts: Uint16Array[];
  /** The user's own share of the table, as [line][column][limb]. */
  readonly #ownLimbs: Uint16Array;

  private constructor(
    plan: SparsePlan,
    share: Uint32Array,
    publicPolynomials: Uint8Array[],
    columns: Uint8Array,
  ) {
    const columnBytes = plan.polynomials * plan.digestBytes;
    this.plan = plan;
    this.#ownLimbs = new Uint16Array(share.buffer, share.byteOffset, 2 * share.length);
    this.#publicSpectra = publicPolynomials.map(({ buffer }) =>
      balancedDigits(new Uint16Array(buffer)).map((digits) => this.#transform.forward(digits)),
    );
    this.#ciphertexts = Array.from({ length: plan.shape.classes - 1 }, (_, column) =>
      bytesToLimbs(columns.subarray(column * columnBytes, (column + 1) * columnBytes), plan.modulusBits),
    );
  }

  /** `share` is the user's share of the table, and `data` is FetchTable's. */
  static async read(plan: SparsePlan, share: Uint32Array, data: Uint8Array): Promise<EncryptedTable> {
    expectLength("The runner's encrypted table", data, plan.tableBytes);
    const seed = data.subarray(0, SEED_BYTES);
    const length = 2 * DEGREE * Math.ceil(plan.modulusBits / LIMB_BITS);
    const expanded = Array.from({ length: plan.polynomials }, (_, j) =>
      keyStream(digest("lattice-public", seed, bigEndian64(j)), length),
    );
    return new EncryptedTable(plan, share, await Promise.all(expanded), data.subarray(SEED_BYTES));
  }

  /**
   * One row's digest, and the user's noisy shares of its scores as [column][limb].
   * `random` is NOISE_BYTES fresh random bytes. Used twice, they would show the runner how two rows differ.
   */
  score(terms: Uint32Array, random: Uint8Array): { digest: Uint8Array; shares: Uint32Array } {
    // Polynomial j's multiplier m[j] is the reflection of its factors. m[0] is noise, which blinds the digest.
    const factors = new Float64Array(this.plan.polynomials * DEGREE);
    factors.set(reflect(noiseOf(random.subarray(0, NOISE_BYTES / 2))));
    this.#setLineFactors(factors.subarray(DEGREE), terms);
    return {
      digest: this.#digest(factors, noiseOf(random.subarray(NOISE_BYTES / 2))),
      shares: this.#shares(factors),
    };
  }

  /** What the row multiplies each line by: 1 for the bias and for each entry that it picks, then its numbers. */
  #setLineFactors(factors: Float64Array, terms: Uint32Array): void {
    const { choices } = this.plan.shape;
    let line = 0;
    factors[line++] = 1;
    for (const [choice, entries] of choices.entries()) {
      for (let entry = 1; entry < entries; entry++) factors[line++] = Number(terms[choice] === entry);
    }
    factors.set(terms.subarray(choices.length), line);
  }

  /** The sum of a[j] m[j], plus noise. */
  #digest(factors: Float64Array, noise: Float64Array): Uint8Array {
    const sums = this.#publicSpectra[0].map(() => new Float64Array(DEGREE));
    const multiplier = new Float64Array(DEGREE);
    const spectrum = new Float64Array(DEGREE);
    for (const [j, digits] of this.#publicSpectra.entries()) {
      this.#transform.forward(reflect(factors.subarray(j * DEGREE), multiplier), spectrum);
      for (const [digit, sum] of sums.entries()) addProduct(sum, digits[digit], spectrum);
    }
    const digits = sums.map((sum) => this.#transform.inverse(sum));
    return limbsToBytes(carried(digits, noise), this.plan.modulusBits);
  }

  /** The top bits of the constant term of the sum of b[j] m[j], plus D times the score under the user's own share. */
  #shares(factors: Float64Array): Uint32Array {
    const { shape, modulusBits, decision } = this.plan;
    const ownLimbs = 2 * limbsOf(shape.width);
    const lineFactors = factors.subarray(DEGREE, DEGREE + linesOf(shape));
    const encryptedLayout = {
      limbCount: Math.ceil(modulusBits / LIMB_BITS),
      limbStep: factors.length,
      step: 1,
    };
    const ownLayout = {
      limbCount: Math.ceil(shape.width / LIMB_BITS),
      limbStep: 1,
      step: ownLimbs * (shape.classes - 1),
    };
    const limbs = limbsOf(decision.width);
    const shares = new Uint32Array(this.#ciphertexts.length * limbs);
    for (const [column, ciphertexts] of this.#ciphertexts.entries()) {
      const own = dotProduct(lineFactors, this.#ownLimbs.subarray(column * ownLimbs), ownLayout);
      const noisy =
        dotProduct(factors, ciphertexts, encryptedLayout) + (own << BigInt(modulusBits - shape.width));
      const topBits = BigInt.asUintN(modulusBits, noisy) >> BigInt(modulusBits - decision.width);
      setLimbs(shares, column * limbs, limbs, topBits);
    }
    return shares;
  }
}
