import { checkShape, type Rows, type Shape } from "../protocol/shape.js";
import { CellError } from "./cells.js";
import { choiceOf } from "./choices.js";
import { stepOf } from "./derived.js";
import {
  type Choice,
  distinctInputs,
  type Input,
  type Numbers,
  type Scope,
  type Step,
  type Unknown,
} from "./encoder.js";
import { type Feature, invalidSchema, readSchema, type SchemaFields } from "./fields.js";
import { counts, flags, realNumber } from "./numbers.js";
import { rowError } from "./rows.js";
import { hashedText, listedText } from "./text.js";
import type { Cell, Value } from "./value.js";

/** What a model takes and gives. It is plain data. */
export interface Schema {
  /** The name of what is predicted. */
  readonly label: string;
  readonly classes: readonly Value[];
  readonly columns: readonly string[];
  /** For each column, what a form should ask for. */
  readonly inputs: readonly Input[];
  readonly features: readonly Feature[];
  readonly shape: Shape;
}

function scopeOf({ columns, derived = [] }: SchemaFields): Scope {
  const positions = new Map(columns.map((column, place) => [column, place]));
  const steps: Step[] = [];
  const scope = {
    steps,
    position(column: string) {
      const place = positions.get(column);
      if (place === undefined) throw invalidSchema("reads a column that it does not list");
      return place;
    },
  };
  for (const step of derived) steps.push(stepOf(step, scope));
  return scope;
}

/** The features in the order of the table's lines: the choices, then the real numbers, then all other numbers. */
function encodersOf(fields: SchemaFields): { choices: Choice[]; numbers: Numbers[] } {
  const scope = scopeOf(fields);
  const choices: Choice[] = [];
  const reals: Numbers[] = [];
  const blocks: Numbers[] = [];
  for (const feature of fields.features) {
    if (feature.kind === "number") reals.push(realNumber(feature, scope));
    else if (feature.kind === "counts") blocks.push(counts(feature, scope));
    else if (feature.kind === "flags") blocks.push(flags(feature, scope));
    else if (feature.kind === "text") blocks.push(listedText(feature, scope));
    else if (feature.kind === "hashed") blocks.push(hashedText(feature, scope));
    else choices.push(choiceOf(feature, scope));
  }
  return { choices, numbers: reals.concat(blocks) };
}

/** A shape states a length only where a text enforces one. */
function maxLengthOf(features: Feature[], numbers: Numbers[]): number {
  if (!features.some((feature) => "max_length" in feature)) return 0;
  const square = numbers.reduce((sum, { squaredLength }) => sum + squaredLength, 0n);
  let root = Math.floor(Math.sqrt(Number(square))) - 1;
  while (BigInt(root) ** 2n < square) root++;
  return root;
}

/** Turns rows into the integers that the protocol takes, as a schema's JSON says. */
export class RowEncoder {
  readonly schema: Schema;
  readonly #choices: Choice[];
  readonly #numbers: Numbers[];

  constructor(json: string) {
    const fields = readSchema(json);
    const { label, classes, columns, features, width } = fields;
    const { choices, numbers } = encodersOf(fields);
    const shape = {
      classes: classes.length,
      width,
      choices: choices.map(({ entries }) => entries),
      numbers: numbers.flatMap(({ bits }) => bits),
      maxLength: maxLengthOf(features, numbers),
    };
    checkShape(shape);
    const stated = distinctInputs([...choices, ...numbers].flatMap(({ inputs }) => inputs));
    const byColumn = new Map(stated.map((input) => [input.column, input]));
    const inputs = columns.map((column): Input => byColumn.get(column) ?? { column, kind: "text" });
    this.schema = { label, classes, columns, inputs, features, shape };
    this.#choices = choices;
    this.#numbers = numbers;
  }

  /** Each row has a cell for each column. Errors count rows from `first`. */
  encode(rows: readonly Cell[][], unknown: Unknown = "error", first = 0): Rows {
    const { shape } = this.schema;
    const terms = new Uint32Array(rows.length * (shape.choices.length + shape.numbers.length));
    let at = 0;
    for (const [index, cells] of rows.entries()) {
      const row = { cells, unknown, derived: [] };
      try {
        for (const choice of this.#choices) terms[at++] = choice.read(row);
        for (const numbers of this.#numbers) {
          numbers.write(row, terms, at);
          at += numbers.bits.length;
        }
      } catch (error) {
        throw error instanceof CellError ? rowError(first + index, error) : error;
      }
    }
    return { count: rows.length, terms };
  }
}
