/** The forms in which a caller may give a row. */
import { InputError } from "../errors.js";
import { CellError, folded } from "./cells.js";
import type { Cell, Value } from "./value.js";

/** Cells by column name, or in the order of the schema's columns, or the one cell of a model with one column. */
export type Row = Readonly<Record<string, Cell | Date>> | readonly (Cell | Date)[] | Value | Date | null;

export function rowError(index: number, { column, message, hint }: CellError): InputError {
  return new InputError(`In rows[${index}], ${JSON.stringify(column)} ${message}.`, hint);
}

/** A copy of each row, as its cells in the order of `columns`. */
export function tabulate(columns: readonly string[], rows: readonly Row[]): Cell[][] {
  if (!Array.isArray(rows satisfies object))
    throw new InputError("The rows are not an array.", "For one row, pass [row].");
  return Array.from(rows, (row, index) => {
    try {
      return checked(columns, cellsOf(columns, row).map(dateAsText), index);
    } catch (error) {
      throw error instanceof CellError ? rowError(index, error) : error;
    }
  });
}

function isCell(cell: unknown): cell is Cell {
  return cell == null || typeof cell === "string" || typeof cell === "number" || typeof cell === "boolean";
}

function dateAsText(cell: unknown): unknown {
  return cell instanceof Date && !Number.isNaN(cell.getTime()) ? cell.toISOString() : cell;
}

function cellsOf(columns: readonly string[], row: Row): unknown[] {
  if (isCell(row) || row instanceof Date) return [row];
  return Array.isArray(row) ? Array.from(row) : byName(columns, row as Record<string, unknown>);
}

function checked(columns: readonly string[], cells: unknown[], index: number): Cell[] {
  if (cells.length !== columns.length) {
    const message = `rows[${index}] should have ${columns.length} cells, not ${cells.length}.`;
    throw new InputError(message, "Pass a list of rows, even for one row. The schema lists the columns.");
  }
  if (cells.every(isCell)) return cells;
  const column = columns[cells.findIndex((cell) => !isCell(cell))];
  throw new CellError(column, "is not text, a number, a boolean, a valid Date or null");
}

/** A key that differs from a column's name only in case or spacing counts, if it is the only such key. */
function byName(columns: readonly string[], row: Record<string, unknown>): unknown[] {
  let looseKeys: Map<string, string | undefined> | undefined;
  return columns.map((column) => {
    if (Object.hasOwn(row, column)) return row[column];
    looseKeys ??= unlistedKeys(columns, row);
    const key = looseKeys.get(folded(column));
    if (key === undefined) throw new CellError(column, "is absent", "Give null for a missing value.");
    return row[key];
  });
}

function unlistedKeys(columns: readonly string[], row: object): Map<string, string | undefined> {
  const listed = new Set(columns);
  const keys = new Map<string, string | undefined>();
  for (const key of Object.keys(row)) {
    if (!listed.has(key)) keys.set(folded(key), keys.has(folded(key)) ? undefined : key);
  }
  return keys;
}
