/** The sizes of Score, and the order of its lookups. All of it follows from a model's public shape. */
import { bitLength } from "./circuit.js";
import { DecisionPlan } from "./decision.js";
import { limbsOf, type Shape, sum, termsOf } from "./shape.js";

/** Lookups of one size. Each reads `levels` bits of its term, from its shift up. */
export interface Lookups {
  readonly entries: number;
  readonly levels: number;
  readonly terms: Uint32Array;
  readonly shifts: Uint32Array;
  /** The table's line for entry 1. */
  readonly lines: Uint32Array;
}

const SPAN_BLOCKS = 8192;

/** One group for each size of choice, rising, and then one for all bits of all numbers. */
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
  const add = (target: typeof bits, term: number, shift: number) => {
    target.terms.push(term);
    target.shifts.push(shift);
    target.lines.push(line);
  };
  for (const [term, entries] of choices.entries()) {
    add(bySize.get(entries) ?? bits, term, 0);
    line += entries - 1;
  }
  for (const [number, length] of numbers.entries()) {
    for (let shift = 0; shift < length; shift++) add(bits, choices.length + number, shift);
    line++;
  }
  return [...bySize.values(), bits].map(({ entries, terms, shifts, lines }) => ({
    entries,
    levels: bitLength(entries - 1),
    terms: Uint32Array.from(terms),
    shifts: Uint32Array.from(shifts),
    lines: Uint32Array.from(lines),
  }));
}

export class Plan {
  readonly terms: number;
  readonly columns: number;
  /** The 32-bit words of a value in memory, and its bytes in a message. */
  readonly limbs: number;
  readonly valueBytes: number;
  readonly padBlocks: number;
  /** For one row: the OTs of the lookups, and the bytes of their tables. */
  readonly scoreBits: number;
  readonly tableBytes: number;
  readonly decision: DecisionPlan;
  #groups: Lookups[] | undefined;

  constructor(readonly shape: Shape) {
    const { classes, width, choices, numbers } = shape;
    this.terms = termsOf(shape);
    this.columns = classes - 1;
    this.limbs = limbsOf(width);
    this.valueBytes = Math.ceil(width / 8);
    this.padBlocks = Math.ceil((this.columns * this.limbs) / 4);
    const choiceBits = sum(choices.map((entries) => bitLength(entries - 1)));
    this.scoreBits = classes > 1 ? choiceBits + sum(numbers) : 0;
    const sentEntries = sum(choices) - choices.length + sum(numbers);
    this.tableBytes = sentEntries * this.columns * this.valueBytes;
    this.decision = new DecisionPlan(classes, width);
  }

  *spans(rows: number): Generator<Lookups> {
    const length = Math.max(1, Math.floor(SPAN_BLOCKS / (rows * this.padBlocks)));
    this.#groups ??= this.columns ? groupsOf(this.shape) : [];
    for (const { entries, levels, terms, shifts, lines } of this.#groups) {
      for (let first = 0; first < terms.length; first += length) {
        const cut = (list: Uint32Array) => list.subarray(first, first + length);
        yield { entries, levels, terms: cut(terms), shifts: cut(shifts), lines: cut(lines) };
      }
    }
  }
}
