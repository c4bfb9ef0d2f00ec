/** All that follows from a model's public shape. */
import { malformed, VeilError } from "../errors.js";
import { bitLength, Circuit, differences } from "./circuit.js";

export interface Shape {
  readonly classes: number;
  readonly width: number;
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

/** Lookups of one size. Each reads `levels` bits of its term, from its shift up. */
export interface Lookups {
  readonly entries: number;
  readonly levels: number;
  readonly terms: Uint32Array;
  readonly shifts: Uint32Array;
  /** The table's line for entry 1. */
  readonly lines: Uint32Array;
}

export const MAX_TERMS = 1 << 19;
const MAX_CALL_BYTES = 12 << 20;
/** A crash can lose one chunk that is already charged, so chunks are small. */
const MAX_CHUNK_ROWS = 2048;
const SPAN_BLOCKS = 8192;
/** Well under the limit, so that one chunk holds up the event loop only briefly. */
const CHUNK_BYTES = 2 << 20;

function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

function groupsOf({ choices, numbers }: Shape): Lookups[] {
  const group = (entries: number) => ({
    entries,
    terms: [] as number[],
    shifts: [] as number[],
    lines: [] as number[],
  });
  const bySize = new Map([...new Set(choices)].sort((a, b) => a - b).map((size) => [size, group(size)]));
  const bits = group(2);
  let line = 1;
  [...choices, ...numbers].forEach((size, term) => {
    const target = (term < choices.length ? bySize.get(size) : undefined) ?? bits;
    for (let shift = 0; shift < (target === bits ? size : 1); shift++) {
      target.terms.push(term);
      target.shifts.push(shift);
      target.lines.push(line);
    }
    line += target.entries - 1;
  });
  return [...bySize.values(), bits].map(({ entries, terms, shifts, lines }) => ({
    entries,
    levels: bitLength(entries - 1),
    terms: Uint32Array.from(terms),
    shifts: Uint32Array.from(shifts),
    lines: Uint32Array.from(lines),
  }));
}

/** The limit on a call bounds the table as well. */
export function checkShape({ width, choices, numbers }: Shape): void {
  if (width < 8 || width > 128) throw malformed("The model's width is out of range.");
  if (choices.length + numbers.length > MAX_TERMS)
    throw new VeilError("TOO_LARGE", "The model has too many terms.");
}

function requireOneCall(rowBytes: number): void {
  if (rowBytes > MAX_CALL_BYTES) {
    const hint = "Use the Python client, which can stream it.";
    throw new VeilError("TOO_LARGE", "One row of this model is too large for the unary calls.", hint);
  }
}

export class Plan {
  readonly terms: number;
  readonly lines: number;
  readonly columns: number;
  /** The 32-bit words of a value in memory, and its bytes in a message. */
  readonly limbs: number;
  readonly valueBytes: number;
  readonly padBlocks: number;
  readonly differences: [number, number][];
  /** For one row: the OTs of each call, and the bytes of Score's tables. */
  readonly scoreBits: number;
  readonly decideBits: number;
  readonly tableBytes: number;
  readonly circuit: Circuit;
  readonly chunkRows: number;
  readonly #groups: Lookups[];

  constructor(readonly shape: Shape) {
    const { classes, width, choices, numbers } = shape;
    const entries = sum(choices) - choices.length;
    this.terms = choices.length + numbers.length;
    this.lines = 1 + entries + numbers.length;
    this.columns = classes - 1;
    this.limbs = width <= 32 ? 1 : width <= 64 ? 2 : 4;
    this.valueBytes = Math.ceil(width / 8);
    this.padBlocks = Math.ceil((this.columns * this.limbs) / 4);
    this.differences = differences(classes);
    this.scoreBits = classes > 1 ? sum(choices.map((size) => bitLength(size - 1))) + sum(numbers) : 0;
    this.decideBits = width * this.differences.length;
    this.tableBytes = (entries + sum(numbers)) * this.columns * this.valueBytes;
    let rowBytes = 1 + 8 * this.scoreBits + this.tableBytes + 40 * this.decideBits;
    requireOneCall(rowBytes);
    this.#groups = classes > 1 ? groupsOf(shape) : [];
    this.circuit = new Circuit(classes, width);
    rowBytes += 32 * this.circuit.andGates;
    requireOneCall(rowBytes);
    this.chunkRows = Math.min(MAX_CHUNK_ROWS, Math.ceil(CHUNK_BYTES / rowBytes));
  }

  *spans(rows: number): Generator<Lookups> {
    const length = Math.max(1, Math.floor(SPAN_BLOCKS / (rows * this.padBlocks)));
    for (const { entries, levels, terms, shifts, lines } of this.#groups) {
      for (let first = 0; first < terms.length; first += length) {
        const cut = (list: Uint32Array) => list.subarray(first, first + length);
        yield { entries, levels, terms: cut(terms), shifts: cut(shifts), lines: cut(lines) };
      }
    }
  }
}

export function sameShape(left: Shape, right: Shape): boolean {
  const outline = ({ classes, width, choices, numbers, maxLength }: Shape) =>
    JSON.stringify([classes, width, choices, numbers, maxLength]);
  return outline(left) === outline(right);
}
