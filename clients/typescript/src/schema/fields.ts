/** The JSON of a schema. An unknown key is refused, since it could change a label. */
import * as z from "zod";

import { readDocument } from "../document.js";
import { InputError } from "../errors.js";
import { MAX_TERMS } from "../protocol/shape.js";

const VERSION = 2;

const value = z.union([z.string(), z.number(), z.boolean()]);
const names = z.array(z.string());
const flag = z.boolean().optional();
const between = (low: number, high: number) => z.int().min(low).max(high);
const count = between(1, 2 ** 32 - 1);
const interval = z.tuple([z.number(), z.number()]).refine(([low, high]) => low <= high);
const norm = z.enum(["l1", "l2", "max"]);
const rises = (list: number[]) => list.every((item, at) => at === 0 || list[at - 1] < item);

const SOURCE = z.strictObject({
  column: z.string().optional(),
  formula: z.unknown().optional(),
  missing_values: z.array(value).optional(),
  valid: interval.optional(),
  date: flag,
});

const CATEGORY = z
  .strictObject({
    kind: z.literal("category"),
    column: z.string(),
    values: z.array(value),
    missing_values: SOURCE.shape.missing_values,
    other: flag,
    required: flag,
  })
  .refine(({ values, other }) => values.length > 0 || other);

const BINS = SOURCE.extend({
  kind: z.literal("bins"),
  edges: z.array(z.number()).refine(rises),
  required: flag,
});

const WINDOW = SOURCE.extend({
  kind: z.literal("window"),
  low: z.number(),
  step: z.number().positive(),
  entries: count.min(2),
  range: interval.optional(),
});

const NUMBER_1 = SOURCE.extend({
  kind: z.literal("number"),
  range: interval.refine(([low, high]) => low < high && Number.isFinite(high - low)),
});

const NUMBER = NUMBER_1.extend({
  bits: between(2, 48),
  square_bits: between(0, 94),
  limb_bits: between(8, 32),
  whole: flag,
  required: flag,
}).refine(({ bits, square_bits }) => square_bits <= 2 * bits - 2);

const COUNTS = z
  .strictObject({
    kind: z.literal("counts"),
    columns: names,
    limit: z.number().positive(),
    fractional: z.boolean(),
  })
  .refine(({ limit, fractional }) => fractional || count.safeParse(limit).success);

const FLAGS = z.strictObject({ kind: z.literal("flags"), columns: names, above: z.number() });

const MESSAGE = z.strictObject({
  column: z.string(),
  lowercase: z.boolean(),
  accents: z.enum(["keep", "compose", "unicode", "ascii"]),
  analyzer: z.enum(["word", "char", "char_wb"]).optional(),
  alphabet: z.enum(["word", "letters", "alphanumeric", "nonspace", "script"]),
  min_length: between(1, 16),
  stop_words: names,
  ngrams: between(1, 10),
  min_ngrams: between(1, 10).optional(),
  binary: z.boolean(),
  damping: z.enum(["none", "log", "log1p", "sqrt"]).optional(),
  term_weights: z.array(z.number().min(0).lt(1e100)).optional(),
  norm: z.enum(["none", ...norm.options]).optional(),
  unit: count.optional(),
  max_length: count.optional(),
});

const TEXT = MESSAGE.extend({ kind: z.literal("text"), vocabulary: names.min(1), limit: count.optional() });

const HASHED = MESSAGE.extend({
  kind: z.literal("hashed"),
  buckets: between(1, 2 ** 31 - 1),
  listed: z.array(z.int().min(0)).refine(rises),
  spare: between(1, MAX_TERMS),
  signed: z.boolean(),
}).refine(({ buckets, listed, spare }) => spare <= buckets && (listed.at(-1) ?? 0) < buckets);

const ANY_TEXT = z.discriminatedUnion("kind", [TEXT, HASHED]);

const STEP = z.discriminatedUnion("kind", [
  z.strictObject({
    kind: z.literal("coding"),
    choice: z.discriminatedUnion("kind", [CATEGORY, BINS]),
    outputs: count,
    table: z.array(z.array(z.number().nullable())),
  }),
  z.strictObject({
    kind: z.literal("projection"),
    inputs: z.array(SOURCE).min(1),
    outputs: count,
    weights: z.array(z.array(z.number())),
  }),
  z.strictObject({ kind: z.literal("normalisation"), inputs: z.array(SOURCE).min(1), norm }),
  z.strictObject({ kind: z.literal("terms"), text: ANY_TEXT, lines: z.array(z.int().min(0)) }),
  z.strictObject({
    kind: z.literal("embedding"),
    text: ANY_TEXT,
    outputs: count,
    weights: z.array(z.array(z.number())),
  }),
]);

const HEADER = z.strictObject({
  format: z.string(),
  label: z.string(),
  classes: z.array(value).min(1).max(1024),
  width: z.int(),
  columns: names,
  derived: z.array(STEP).optional(),
});

const SCHEMA_2 = HEADER.extend({
  version: z.literal(2),
  features: z.array(
    z.discriminatedUnion("kind", [CATEGORY, BINS, WINDOW, NUMBER, COUNTS, FLAGS, TEXT, HASHED]),
  ),
});

/** Release 0.1.0 gave all of a model's numbers one of two precisions. */
const SCHEMA_1 = HEADER.extend({
  version: z.literal(1),
  wide: z.boolean(),
  features: z.array(z.discriminatedUnion("kind", [CATEGORY, BINS, WINDOW, NUMBER_1, COUNTS, FLAGS, TEXT])),
}).transform(({ wide, features, ...header }): SchemaFields => {
  const precision = wide
    ? { bits: 48, square_bits: 94, limb_bits: 16 }
    : { bits: 28, square_bits: 40, limb_bits: 16 };
  const upgraded = features.map((feature) =>
    feature.kind === "number" ? { ...feature, ...precision } : feature,
  );
  return { ...header, version: VERSION, features: upgraded };
});

export type SchemaFields = z.infer<typeof SCHEMA_2>;
export type Feature = SchemaFields["features"][number];
export type FeatureOf<Kind extends Feature["kind"]> = Extract<Feature, { kind: Kind }>;
export type SourceFields = z.infer<typeof SOURCE>;
export type MessageFields = z.infer<typeof MESSAGE>;
export type StepFields = z.infer<typeof STEP>;

export function invalidSchema(problem = "is not valid"): InputError {
  return new InputError(`The model's schema ${problem}.`);
}

/** Reads either version, as the newer. */
export function readSchema(json: string): SchemaFields {
  return readDocument(json, "veilml-schema", VERSION, z.union([SCHEMA_2, SCHEMA_1]), invalidSchema);
}
