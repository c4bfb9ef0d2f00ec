/**
 * Exact products of polynomials modulo X^N + 1, by floating-point FFTs on 16-bit digits. Their time does not
 * depend on the coefficients.
 *
 * Coefficients i and i + N/2 make one complex number. Twisted by the 2N-th roots of unity, a cyclic FFT of half
 * the length then gives the product that wraps around with a change of sign.
 */
import FFT from "fft.js";

export const DEGREE = 4096;
export const LIMB_BITS = 16;
const HALF = DEGREE / 2;
const LIMB_BASE = 2 ** LIMB_BITS;

/** N/2 complex numbers, each as its real and then its imaginary part. */
export type Spectrum = Float64Array;

export class Transform {
  readonly #fft = new FFT(HALF);
  readonly #cosines = Float64Array.from({ length: HALF }, (_, i) => Math.cos((Math.PI * i) / DEGREE));
  readonly #sines = Float64Array.from({ length: HALF }, (_, i) => Math.sin((Math.PI * i) / DEGREE));
  readonly #folded = new Float64Array(DEGREE);

  forward(coefficients: Float64Array, spectrum: Spectrum = new Float64Array(DEGREE)): Spectrum {
    for (let i = 0; i < HALF; i++) {
      const real = coefficients[i];
      const imaginary = coefficients[HALF + i];
      this.#folded[2 * i] = real * this.#cosines[i] - imaginary * this.#sines[i];
      this.#folded[2 * i + 1] = real * this.#sines[i] + imaginary * this.#cosines[i];
    }
    this.#fft.transform(spectrum, this.#folded);
    return spectrum;
  }

  /**
   * The coefficients, with the FFT's error still in them. It is far under 1/2 for a product of balanced digits
   * and multipliers whose Euclidean length is at most 2^31.
   */
  inverse(spectrum: Spectrum): Float64Array {
    this.#fft.inverseTransform(this.#folded, spectrum);
    const coefficients = new Float64Array(DEGREE);
    for (let i = 0; i < HALF; i++) {
      const real = this.#folded[2 * i];
      const imaginary = this.#folded[2 * i + 1];
      coefficients[i] = real * this.#cosines[i] + imaginary * this.#sines[i];
      coefficients[HALF + i] = imaginary * this.#cosines[i] - real * this.#sines[i];
    }
    return coefficients;
  }
}

export function addProduct(total: Spectrum, left: Spectrum, right: Spectrum): void {
  for (let at = 0; at < DEGREE; at += 2) {
    total[at] += left[at] * right[at] - left[at + 1] * right[at + 1];
    total[at + 1] += left[at] * right[at + 1] + left[at + 1] * right[at];
  }
}

/** p(1/X), where X^N = -1. The constant term of a product with it is the dot product with p. */
export function reflect(coefficients: Float64Array, reflected = new Float64Array(DEGREE)): Float64Array {
  reflected[0] = coefficients[0];
  for (let i = 1; i < DEGREE; i++) reflected[DEGREE - i] = -coefficients[i];
  return reflected;
}

/** Limbs [limb][coefficient] as digits from -2^15 to 2^15, which keep the FFT's error small. */
export function balancedDigits(limbs: Uint16Array): Float64Array[] {
  const carries = new Uint8Array(DEGREE);
  return Array.from({ length: limbs.length / DEGREE }, (_, limb) => {
    const digits = new Float64Array(DEGREE);
    for (let i = 0; i < DEGREE; i++) {
      const value = limbs[limb * DEGREE + i] + carries[i];
      carries[i] = (value + LIMB_BASE / 2) >>> LIMB_BITS;
      digits[i] = value - carries[i] * LIMB_BASE;
    }
    return digits;
  });
}

/** Rounds each digit, and carries, to give limbs [limb][coefficient] of the digits plus `addend`. */
export function carried(digits: Float64Array[], addend: Float64Array): Uint16Array {
  const limbs = new Uint16Array(digits.length * DEGREE);
  const carries = addend.slice();
  for (const [limb, unrounded] of digits.entries()) {
    for (let i = 0; i < DEGREE; i++) {
      const total = Math.floor(unrounded[i] + 0.5) + carries[i];
      carries[i] = Math.floor(total / LIMB_BASE);
      limbs[limb * DEGREE + i] = total - carries[i] * LIMB_BASE;
    }
  }
  return limbs;
}

/** Limbs [limb][coefficient] as they are sent. If the modulus ends within the last limb, that has one byte. */
export function limbsToBytes(limbs: Uint16Array, modulusBits: number): Uint8Array {
  const count = limbs.length / Math.ceil(modulusBits / LIMB_BITS);
  const whole = count * Math.floor(modulusBits / LIMB_BITS);
  const bytes = new Uint8Array((count * modulusBits) / 8);
  new Uint16Array(bytes.buffer, 0, whole).set(limbs.subarray(0, whole));
  bytes.set(limbs.subarray(whole), 2 * whole);
  return bytes;
}

export function bytesToLimbs(bytes: Uint8Array, modulusBits: number): Uint16Array {
  const count = (8 * bytes.length) / modulusBits;
  const whole = count * Math.floor(modulusBits / LIMB_BITS);
  const limbs = new Uint16Array(count * Math.ceil(modulusBits / LIMB_BITS));
  new Uint8Array(limbs.buffer).set(bytes.subarray(0, 2 * whole));
  limbs.set(bytes.subarray(2 * whole), whole);
  return limbs;
}
