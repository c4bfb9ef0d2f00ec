import { readDocument } from "../document.js";
import { InputError } from "../errors.js";
import { checkShape, type Rows, type Shape } from "../protocol/plan.js";
import { CellError } from "./cells.js";
import { type Encoder, encoderOf, type Unknown } from "./features.js";
import { type Feature, SCHEMA } from "./fields.js";
import { type Input, inputsOf } from "./inputs.js";
import { rowError } from "./rows.js";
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

/** Turns rows into the integers that the protocol takes, as a schema's JSON says. */
export class RowEncoder {
  readonly schema: Schema;
  readonly #encoders: Encoder[];

  constructor(json: string) {
    const fields = readDocument(
      json,
      "veilml-schema",
      SCHEMA,
      () => new InputError("The model's schema is not valid."),
    );
    const positions = new Map(fields.columns.map((column, at) => [column, at]));
    const position = (column: string) => {
      const at = positions.get(column);
      if (at === undefined) throw new InputError("The model's schema reads a column that it does not list.");
      return at;
    };
    const encoders = (...kinds: Feature["kind"][]) =>
      fields.features
        .filter(({ kind }) => kinds.includes(kind))
        .map((each) => encoderOf(each, position, fields.wide));
    const choices = encoders("category", "bins", "window");
    const numbers = [...encoders("number"), ...encoders("counts", "flags", "text")];
    this.#encoders = [...choices, ...numbers];
    const shape = {
      classes: fields.classes.length,
      width: fields.width,
      choices: choices.flatMap(({ sizes }) => sizes),
      numbers: numbers.flatMap(({ sizes }) => sizes),
    };
    checkShape(shape);
    const { label, classes, columns, features } = fields;
    this.schema = { label, classes, columns, features, shape, inputs: inputsOf(columns, features) };
  }

  /** Each row has a cell for each column. Errors count rows from `first`. */
  encode(rows: readonly Cell[][], unknown: Unknown = "error", first = 0): Rows {
    const { choices, numbers } = this.schema.shape;
    const terms = new Uint32Array(rows.length * (choices.length + numbers.length));
    let at = 0;
    for (const [index, cells] of rows.entries()) {
      try {
        for (const encoder of this.#encoders) {
          encoder.write(cells, terms, at, unknown);
          at += encoder.sizes.length;
        }
      } catch (error) {
        throw error instanceof CellError ? rowError(first + index, error) : error;
      }
    }
    return { count: rows.length, terms };
  }
}
