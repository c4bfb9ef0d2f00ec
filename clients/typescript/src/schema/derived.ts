/** Steps that turn several values of a row into several others, which formulas then use. */
import { VeilError } from "../errors.js";
import { choiceOf } from "./choices.js";
import { distinctInputs, NORMS, type Scope, type Step } from "./encoder.js";
import { invalidSchema, type SourceFields, type StepFields } from "./fields.js";
import { source } from "./source.js";
import { hashedText, listedText } from "./text.js";

type StepOf<Kind extends StepFields["kind"]> = Extract<StepFields, { kind: Kind }>;

const MAX_DEPTH = 8;
/** scikit-learn leaves a row that is this short as it is. */
const TINY_NORM = 10 * Number.EPSILON;

function checkMatrix(matrix: readonly unknown[][], lines: number, outputs: number): void {
  if (matrix.length !== lines || matrix.some((line) => line.length !== outputs))
    throw invalidSchema("has a derived step whose table has the wrong size");
}

/** Numbers for each entry of a choice, such as its one-hot columns. */
function coding({ choice: feature, outputs, table }: StepOf<"coding">, scope: Scope): Step {
  const choice = choiceOf(feature, scope);
  checkMatrix(table, choice.entries, outputs);
  const lines = table.map((line) => line.map((value) => value ?? NaN));
  return { inputs: choice.inputs, depth: choice.depth + 1, outputs, read: (row) => lines[choice.read(row)] };
}

/** A step in which every output depends on every input, so that none may be missing. */
function mixture(
  fields: SourceFields[],
  scope: Scope,
  outputs: number,
  mix: (values: number[]) => number[],
): Step {
  const sources = fields.map((each) => source(each, scope, { required: true }));
  return {
    inputs: distinctInputs(sources.flatMap(({ inputs }) => inputs)),
    depth: 1 + sources.reduce((deepest, { depth }) => Math.max(deepest, depth), 0),
    outputs,
    // An overflow is undefined, not missing.
    read: (row) =>
      mix(sources.map((each) => each.read(row))).map((value) => (Number.isFinite(value) ? value : Infinity)),
  };
}

function projection({ inputs, outputs, weights }: StepOf<"projection">, scope: Scope): Step {
  checkMatrix(weights, inputs.length, outputs);
  return mixture(inputs, scope, outputs, (values) =>
    weights[0].map((_, output) =>
      values.reduce((sum, value, input) => sum + value * weights[input][output], 0),
    ),
  );
}

function normalisation({ inputs, norm }: StepOf<"normalisation">, scope: Scope): Step {
  return mixture(inputs, scope, inputs.length, (values) => {
    const length = NORMS[norm](values);
    if (length < TINY_NORM) return values;
    return values.map((value) => (length === Infinity ? Infinity : value / length));
  });
}

/** A step on a text's numbers, each divided by its unit. `build` is given the count of its lines. */
function ofText(
  feature: StepOf<"terms">["text"],
  scope: Scope,
  outputs: number,
  build: (lines: number) => (values: Float64Array) => number[],
): Step {
  const text = feature.kind === "text" ? listedText(feature, scope) : hashedText(feature, scope);
  const mix = build(text.bits.length);
  return {
    inputs: text.inputs,
    depth: 1,
    outputs,
    read(row) {
      const numbers = new Uint32Array(text.bits.length);
      text.write(row, numbers, 0);
      return mix(Float64Array.from(numbers, (number) => number / (feature.unit ?? 1)));
    },
  };
}

function terms({ text, lines }: StepOf<"terms">, scope: Scope): Step {
  return ofText(text, scope, lines.length, (count) => {
    if (lines.some((line) => line >= count) || new Set(lines).size < lines.length)
      throw invalidSchema("has a derived step whose lines are not distinct lines of its text");
    return (values) => lines.map((line) => values[line]);
  });
}

function embedding({ text, outputs, weights }: StepOf<"embedding">, scope: Scope): Step {
  return ofText(text, scope, outputs, (count) => {
    checkMatrix(weights, count, outputs);
    return (values) => {
      const used = [...values.keys()].filter((line) => values[line] > 0);
      return weights[0].map((_, output) => {
        const sum = used.reduce((total, line) => total + values[line] * weights[line][output], 0);
        return Number.isFinite(sum) ? sum : Infinity;
      });
    };
  });
}

function build(fields: StepFields, scope: Scope): Step {
  switch (fields.kind) {
    case "coding":
      return coding(fields, scope);
    case "projection":
      return projection(fields, scope);
    case "normalisation":
      return normalisation(fields, scope);
    case "terms":
      return terms(fields, scope);
    case "embedding":
      return embedding(fields, scope);
  }
}

/** `scope` holds only the steps before this one. */
export function stepOf(fields: StepFields, scope: Scope): Step {
  const step = build(fields, scope);
  if (step.depth > MAX_DEPTH)
    throw new VeilError("TOO_LARGE", "The schema's derived steps are nested too deep.");
  return step;
}
