/** Each kind of feature, as the sizes of its terms and a function that writes them. */
import { bitLength } from "../protocol/circuit.js";
import { asText, CellError, isMissing, matcher, numberReader } from "./cells.js";
import type { Feature, FeatureOf } from "./fields.js";
import { compile } from "./formula.js";
import { tokenizer } from "./text.js";
import type { Cell } from "./value.js";

/** What to do with a category that the model does not list. */
export type Unknown = "error" | "missing";
type Cells = readonly Cell[];
type Position = (column: string) => number;

export interface Encoder {
  /** The entries of a choice, or the bits of each number. */
  sizes: number[];
  /** `terms` starts as zeros. */
  write(cells: Cells, terms: Uint32Array, at: number, unknown: Unknown): void;
}

const LIMB = 2 ** 16;
const NARROW = { bits: 28, sizes: [1, 16, 12, 16, 16, 8] };
const WIDE = { bits: 48, sizes: [1, 16, 16, 16, 16, 16, 16, 16, 16, 14] };

const nearest = (value: number) => Math.floor(value + 0.5);

function gridStep(extent: number, bits: number): number {
  const least = extent / (2 ** bits - 4);
  const power = 2 ** Math.round(Math.log2(least));
  return power < least ? 2 * power : power;
}

function within(column: string, x: number, range?: readonly [number, number]): number {
  if (range && (x < range[0] || x > range[1])) {
    throw new CellError(column, `is outside the model's range, ${range[0]} to ${range[1]}`);
  }
  return x;
}

/** Reads a feature's real value, which is NaN if missing. */
function real(
  feature: FeatureOf<"bins" | "window" | "number">,
  position: Position,
): (cells: Cells) => number {
  const columns = new Set<string>();
  const value = compile<Cells>(feature.column ?? feature.formula, (column) => {
    const [at, read] = [position(column), numberReader(column, feature.missing_values)];
    columns.add(column);
    return (cells) => within(column, read(cells[at]), feature.valid);
  });
  const name = [...columns].join(", ");
  const range = feature.kind === "bins" ? undefined : feature.range;
  return (cells) => {
    const x = value(cells);
    if (x === Infinity) throw new CellError(name, "leaves the model's formula undefined");
    return within(name, x, range);
  };
}

function category(
  { column, values, missing_values = [], other }: FeatureOf<"category">,
  position: Position,
): Encoder {
  const [place, match] = [position(column), matcher([...values, ...missing_values])];
  return {
    sizes: [1 + values.length + (other ? 1 : 0)],
    write(cells, terms, at, unknown) {
      const found = match(cells[place]);
      if (found !== undefined) terms[at] = found < values.length ? found + 1 : 0;
      else if (isMissing(cells[place])) return;
      else if (other) terms[at] = values.length + 1;
      else if (unknown !== "missing") {
        throw new CellError(
          column,
          "is not one of the model's categories",
          'Correct it, or pass { unknown: "missing" }.',
        );
      }
    },
  };
}

function realChoice(
  entries: number,
  read: (cells: Cells) => number,
  entryOf: (x: number) => number,
): Encoder {
  return {
    sizes: [entries],
    write(cells, terms, at) {
      const x = read(cells);
      if (!Number.isNaN(x)) terms[at] = entryOf(x);
    },
  };
}

function number(feature: FeatureOf<"number">, position: Position, wide: boolean): Encoder {
  const [read, [low, high], { bits, sizes }] = [real(feature, position), feature.range, wide ? WIDE : NARROW];
  const step = gridStep(high - low, bits);
  const origin = step * Math.floor((low + high) / 2 / step);
  const limb = (value: number, i: number) => (i < 0 ? 0 : Math.floor(value / LIMB ** i) % LIMB);
  return {
    sizes,
    write(cells, terms, at) {
      const x = read(cells);
      if (Number.isNaN(x)) return;
      const u = nearest((x - origin) / step);
      let next = at;
      terms[next++] = 1;
      for (let i = 0; 16 * i < bits; i++) terms[next++] = limb(u + 2 ** (bits - 1), i);
      // The square is too long for a double, so it is multiplied limb by limb. Rounding away 14 bits
      // of u^2 is rounding away the lowest limb of (2u)^2.
      const root = Math.abs(wide ? u : 2 * u);
      for (let i = 0, total = wide ? 0 : LIMB / 2; next < at + sizes.length; i++) {
        for (let j = 0; j < 3; j++) total += limb(root, j) * limb(root, i - j);
        if (wide || i) terms[next++] = total % LIMB;
        total = Math.floor(total / LIMB);
      }
    },
  };
}

function block(
  columns: string[],
  position: Position,
  bits: number,
  termOf: (x: number, column: string) => number,
): Encoder {
  const readers = columns.map((column) => ({ column, place: position(column), read: numberReader(column) }));
  return {
    sizes: columns.map(() => bits),
    write(cells, terms, at) {
      readers.forEach(({ column, place, read }, i) => (terms[at + i] = termOf(read(cells[place]), column)));
    },
  };
}

function counts({ columns, limit, fractional }: FeatureOf<"counts">, position: Position): Encoder {
  const step = gridStep(limit, 32);
  return block(columns, position, fractional ? 32 : bitLength(limit), (x, column) => {
    const count = within(column, x || 0, [0, limit]);
    if (!fractional && !Number.isInteger(count)) throw new CellError(column, "is not a whole number");
    return fractional ? nearest(count / step) : count;
  });
}

function text(feature: FeatureOf<"text">, position: Position): Encoder {
  const { column, vocabulary, limit, binary } = feature;
  const [place, split] = [position(column), tokenizer(feature)];
  const places = new Map(vocabulary.map((term, i) => [term, i]));
  return {
    sizes: vocabulary.map(() => bitLength(limit)),
    write(cells, terms, at) {
      const cell = cells[place];
      for (const term of split(Number.isNaN(cell) ? "" : asText(cell ?? ""))) {
        const i = places.get(term);
        if (i === undefined) continue;
        terms[at + i] = binary ? 1 : terms[at + i] + 1;
        if (terms[at + i] > limit) throw new CellError(column, `has a word more than ${limit} times`);
      }
    },
  };
}

export function encoderOf(feature: Feature, position: Position, wide: boolean): Encoder {
  switch (feature.kind) {
    case "category":
      return category(feature, position);
    case "bins":
      return realChoice(feature.edges.length + 2, real(feature, position), (x) =>
        feature.edges.reduce((entry, edge) => entry + Number(edge <= x), 1),
      );
    case "window":
      return realChoice(feature.entries, real(feature, position), (x) => {
        const point = nearest((x - feature.low) / feature.step);
        return point >= 2 && point < feature.entries ? point : 1;
      });
    case "number":
      return number(feature, position, wide);
    case "counts":
      return counts(feature, position);
    case "flags":
      return block(feature.columns, position, 1, (x, column) => {
        if (Number.isNaN(x)) throw new CellError(column, "is missing, and the model needs it");
        return Number(x > feature.above);
      });
    case "text":
      return text(feature, position);
  }
}
