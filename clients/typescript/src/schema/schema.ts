import { readDocument } from "../document.js";
import { InputError } from "../errors.js";
import { checkShape, type Rows, type Shape } from "../protocol/plan.js";
import { type Cell, CellError, folded, type Value } from "./cells.js";
import { type Encoder, encoderOf, type Unknown } from "./features.js";
import { type Feature, SCHEMA } from "./fields.js";

/** Cells by column name, or in the order of the schema's columns, or the one cell of a model with one column. */
export type Row = Readonly<Record<string, Cell>> | readonly Cell[] | Value | null;

function isCell(cell: unknown): cell is Cell {
  return cell == null || typeof cell === "string" || typeof cell === "number" || typeof cell === "boolean";
}

/** A model's public side: its classes, its columns, and how a row becomes integers. */
export class Schema {
  readonly label: string;
  readonly classes: readonly Value[];
  readonly columns: readonly string[];
  readonly features: readonly Feature[];
  readonly shape: Shape;
  readonly #encoders: Encoder[];

  constructor(json: string) {
    const fields = readDocument(
      json,
      "veilml-schema",
      SCHEMA,
      () => new InputError("The model's schema is not valid."),
    );
    ({ label: this.label, classes: this.classes, columns: this.columns, features: this.features } = fields);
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
    this.shape = {
      classes: fields.classes.length,
      width: fields.width,
      choices: choices.flatMap(({ sizes }) => sizes),
      numbers: numbers.flatMap(({ sizes }) => sizes),
    };
    checkShape(this.shape);
  }

  /** Errors count rows from `first`. */
  encode(rows: readonly Row[], unknown: Unknown = "error", first = 0): Rows {
    const terms = new Uint32Array(rows.length * (this.shape.choices.length + this.shape.numbers.length));
    let at = 0;
    for (const [index, row] of rows.entries()) {
      const name = `rows[${first + index}]`;
      try {
        const cells = this.#cells(row, name);
        for (const encoder of this.#encoders) {
          encoder.write(cells, terms, at, unknown);
          at += encoder.sizes.length;
        }
      } catch (error) {
        if (!(error instanceof CellError)) throw error;
        throw new InputError(`In ${name}, ${JSON.stringify(error.column)} ${error.message}.`, error.hint);
      }
    }
    return { count: rows.length, terms };
  }

  #cells(row: Row, name: string): Cell[] {
    const cells: unknown[] = isCell(row)
      ? [row]
      : Array.isArray(row)
        ? row
        : this.#named(row as Record<string, unknown>);
    if (cells.length !== this.columns.length) {
      const message = `${name} should have ${this.columns.length} cells, not ${cells.length}.`;
      throw new InputError(message, "Pass a list of rows, even for one row. The schema lists the columns.");
    }
    if (cells.every(isCell)) return cells;
    throw new CellError(
      this.columns[cells.findIndex((cell) => !isCell(cell))],
      "is not text, a number, a boolean or null",
    );
  }

  #named(row: Record<string, unknown>): unknown[] {
    let loosely: Map<string, string | undefined> | undefined;
    return this.columns.map((column) => {
      if (Object.hasOwn(row, column)) return row[column];
      if (!loosely) {
        const listed = new Set(this.columns);
        loosely = new Map();
        for (const key of Object.keys(row).filter((each) => !listed.has(each))) {
          loosely.set(folded(key), loosely.has(folded(key)) ? undefined : key);
        }
      }
      const key = loosely.get(folded(column));
      if (key === undefined) throw new CellError(column, "is absent", "Give null for a missing value.");
      return row[key];
    });
  }
}
