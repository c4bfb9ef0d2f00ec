/** A model's public outline, and rows as the protocol takes them. */
import { malformed, VeilError } from "../errors.js";

export const MAX_TERMS = 1 << 19;

export interface Shape {
  readonly classes: number;
  /** Scores are integers modulo 2^width. */
  readonly width: number;
  /** The entries of each choice, and the bits of each number. */
  readonly choices: readonly number[];
  readonly numbers: readonly number[];
  /** If not 0, no row's numbers have a greater Euclidean length. */
  readonly maxLength: number;
}

/** Encoded rows: each row's choices and then its numbers, in the order [row][term]. */
export interface Rows {
  readonly count: number;
  readonly terms: Uint32Array;
}

/** Rows without their zeros, which are nearly all of a text's terms. */
export interface PackedRows {
  readonly count: number;
  /** Places in the order [row][term], rising. */
  readonly places: Uint32Array;
  readonly values: Uint32Array;
}

export function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

export function termsOf({ choices, numbers }: Shape): number {
  return choices.length + numbers.length;
}

/** The bias, then entries 1 and up of each choice, then one line for each number. */
export function linesOf({ choices, numbers }: Shape): number {
  return 1 + sum(choices) - choices.length + numbers.length;
}

/** The 32-bit words that hold a value of so many bits in memory. */
export function limbsOf(width: number): number {
  if (width <= 32) return 1;
  return width <= 64 ? 2 : 4;
}

/** Stores a value's low words, the lowest first. */
export function setLimbs(words: Uint32Array, at: number, limbs: number, value: bigint): void {
  for (let limb = 0; limb < limbs; limb++)
    words[at + limb] = Number(BigInt.asUintN(32, value >> BigInt(32 * limb)));
}

export function checkShape(shape: Shape): void {
  if (shape.width < 8 || shape.width > 128) throw malformed("The model's width is out of range.");
  if (termsOf(shape) > MAX_TERMS) throw new VeilError("TOO_LARGE", "The model has too many terms.");
}

export function sameShape(left: Shape, right: Shape): boolean {
  const outline = ({ classes, width, choices, numbers, maxLength }: Shape) =>
    JSON.stringify([classes, width, choices, numbers, maxLength]);
  return outline(left) === outline(right);
}

export function pack({ count, terms }: Rows): PackedRows {
  const places: number[] = [];
  for (let place = 0; place < terms.length; place++) if (terms[place]) places.push(place);
  return {
    count,
    places: new Uint32Array(places),
    values: new Uint32Array(places.map((place) => terms[place])),
  };
}

/** `count` of the rows, from row `first`. */
export function unpack(shape: Shape, { places, values }: PackedRows, first: number, count: number): Rows {
  const terms = new Uint32Array(count * termsOf(shape));
  const start = first * termsOf(shape);
  for (let at = 0; at < places.length; at++) {
    const place = places[at] - start;
    if (place >= 0 && place < terms.length) terms[place] = values[at];
  }
  return { count, terms };
}
