/** A message as numbers: its terms are counted, weighted, and rounded within a public length. */
import murmurHash3 from "murmurhash3js-revisited";

import { bitLength } from "../protocol/circuit.js";
import { asText, CellError } from "./cells.js";
import { nearest, NORMS, type Numbers, type Scope } from "./encoder.js";
import { type FeatureOf, invalidSchema, type MessageFields } from "./fields.js";
import { tokenizer } from "./tokenizer.js";

/** Amounts by term, bucket or line. What is absent is 0. */
type Tally = Map<number, number>;

const DAMPINGS = {
  none: (count: number) => count,
  log: (count: number) => Math.log(count) + 1,
  log1p: Math.log1p,
  sqrt: Math.sqrt,
};

function add(tally: Tally, key: number, amount: number): void {
  tally.set(key, (tally.get(key) ?? 0) + amount);
}

/** From each count to its value. Keys come out rising, which is the order that sums must take. */
function weighted(fields: MessageFields, counts: Tally, lineOf: (key: number) => number): Tally {
  const { binary, damping = "none", term_weights: weights, norm = "none" } = fields;
  const entries = [...counts].sort(([left], [right]) => left - right);
  const values = entries.map(
    ([key, count]) => DAMPINGS[damping](binary ? 1 : count) * (weights?.[lineOf(key)] ?? 1),
  );
  const length = norm === "none" ? 0 : NORMS[norm](values);
  return new Map(entries.map(([key], at) => [key, length > 0 ? values[at] / length : values[at]]));
}

/** Scales whole numbers down, if they are longer than `maxLength`. */
function shortened(numbers: number[], maxLength = Infinity): number[] {
  const squares = numbers.reduce((sum, number) => sum + number * number, 0);
  if (squares <= maxLength ** 2) return numbers;
  // Rounding k numbers adds at most sqrt(k) / 2 to their length.
  const room = Math.max(maxLength - Math.sqrt(numbers.filter(Boolean).length), 0);
  return numbers.map((number) => nearest((number * room) / Math.sqrt(squares)));
}

interface Lines {
  count: number;
  /** How many have a weight of their own. */
  weighted: number;
  /** The highest number that is not an error. */
  limit?: number;
  valuesOf: (terms: string[]) => Tally;
}

function message(fields: MessageFields, scope: Scope, { count, weighted, limit, valuesOf }: Lines): Numbers {
  const { column, unit = 1, max_length: maxLength, term_weights: weights } = fields;
  const largest = limit ?? maxLength;
  if (
    largest === undefined ||
    (weights && weights.length !== weighted) ||
    (fields.min_ngrams ?? 1) > fields.ngrams
  )
    throw invalidSchema();
  const place = scope.position(column);
  const split = tokenizer(fields);
  return {
    inputs: [{ column, kind: "text" }],
    bits: new Array<number>(count).fill(bitLength(largest)),
    squaredLength: maxLength ? BigInt(maxLength) ** 2n : BigInt(count) * BigInt(largest) ** 2n,
    write({ cells }, numbers, at) {
      const cell = cells[place];
      const values = valuesOf(split(cell == null || Number.isNaN(cell) ? "" : asText(cell)));
      const rounded = Array.from(values.values(), (value) => nearest(value * unit));
      if (limit !== undefined && rounded.some((number) => number > limit))
        throw new CellError(column, `has a word more than ${limit} times`);
      const sent = shortened(rounded, maxLength);
      for (const [index, line] of [...values.keys()].entries()) numbers[at + line] = sent[index];
    },
  };
}

/** One line for each term of a vocabulary. */
export function listedText(feature: FeatureOf<"text">, scope: Scope): Numbers {
  const { vocabulary, binary, damping = "none", norm = "none" } = feature;
  const lines = new Map(vocabulary.map((term, line) => [term, line]));
  const isFlags = binary && damping === "none" && norm === "none";
  return message(feature, scope, {
    count: vocabulary.length,
    weighted: vocabulary.length,
    limit: isFlags ? 1 : feature.limit,
    valuesOf(terms) {
      const counts: Tally = new Map();
      for (const term of terms) {
        const line = lines.get(term);
        if (line !== undefined) add(counts, line, 1);
      }
      return weighted(feature, counts, (line) => line);
    },
  });
}

const utf8 = new TextEncoder();

/** As scikit-learn's HashingVectorizer hashes a term: a signed 32-bit integer. */
function termHash(term: string): number {
  return murmurHash3.x86.hash32(utf8.encode(term.replace(/\p{Surrogate}/gu, "?"))) | 0;
}

/** A bucket that is listed has a line of its own, and the others share the spare lines. */
export function hashedText(feature: FeatureOf<"hashed">, scope: Scope): Numbers {
  const { buckets, listed, spare, signed, damping = "none" } = feature;
  if (signed && damping !== "none") throw invalidSchema();
  const ownLines = new Map(listed.map((bucket, line) => [bucket, line]));
  const lineOf = (bucket: number) => ownLines.get(bucket) ?? listed.length + (bucket % spare);
  const positiveLines = listed.length + spare;
  return message(feature, scope, {
    count: signed ? 2 * positiveLines : positiveLines,
    weighted: positiveLines,
    valuesOf(terms) {
      const counts: Tally = new Map();
      for (const hash of terms.map(termHash))
        add(counts, Math.abs(hash) % buckets, signed && hash < 0 ? -1 : 1);
      const values: Tally = new Map();
      for (const [bucket, value] of weighted(feature, counts, lineOf))
        add(values, lineOf(bucket) + (value < 0 ? positiveLines : 0), Math.abs(value));
      return values;
    },
  });
}
