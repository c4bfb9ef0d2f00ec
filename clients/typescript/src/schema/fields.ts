/** The JSON of a schema. An unknown key is refused, since it could change a label. */
import * as z from "zod";

const value = z.union([z.string(), z.number(), z.boolean()]);
const names = z.array(z.string());
const interval = z.tuple([z.number(), z.number()]).refine(([low, high]) => low <= high);
const count = z
  .int()
  .min(1)
  .max(2 ** 32 - 1);
const source = {
  column: z.string().optional(),
  formula: z.unknown().optional(),
  missing_values: z.array(value).optional(),
  valid: interval.optional(),
};

const FEATURE = z.discriminatedUnion("kind", [
  z.strictObject({
    kind: z.literal("category"),
    column: z.string(),
    values: z.array(value).min(1),
    missing_values: source.missing_values,
    other: z.boolean().optional(),
  }),
  z.strictObject({
    kind: z.literal("bins"),
    ...source,
    edges: z.array(z.number()).refine((edges) => edges.every((edge, i) => !i || edges[i - 1] <= edge)),
  }),
  z.strictObject({
    kind: z.literal("window"),
    ...source,
    low: z.number(),
    step: z.number().positive(),
    entries: count.min(2),
    range: interval.optional(),
  }),
  z.strictObject({
    kind: z.literal("number"),
    ...source,
    range: interval.refine(([low, high]) => low < high && Number.isFinite(high - low)),
  }),
  z
    .strictObject({
      kind: z.literal("counts"),
      columns: names,
      limit: z.number().positive(),
      fractional: z.boolean(),
    })
    .refine(({ limit, fractional }) => fractional || count.safeParse(limit).success),
  z.strictObject({ kind: z.literal("flags"), columns: names, above: z.number() }),
  z.strictObject({
    kind: z.literal("text"),
    column: z.string(),
    vocabulary: names,
    limit: count,
    binary: z.boolean(),
    lowercase: z.boolean(),
    accents: z.enum(["keep", "compose", "unicode", "ascii"]),
    alphabet: z.enum(["word", "letters", "alphanumeric", "nonspace"]),
    min_length: count,
    stop_words: names,
    ngrams: count.max(5),
  }),
]);

export const SCHEMA = z.strictObject({
  format: z.string(),
  version: z.number(),
  label: z.string(),
  classes: z.array(value).min(1).max(1024),
  wide: z.boolean(),
  width: z.int(),
  columns: names,
  features: z.array(FEATURE),
});

export type Feature = z.infer<typeof FEATURE>;
export type FeatureOf<Kind extends Feature["kind"]> = Extract<Feature, { kind: Kind }>;
