/** How a cell is read, and matched against a list of values. */
import { numberReadings } from "./amounts.js";
import { dateReadings } from "./dates.js";
import type { Cell, Value } from "./value.js";

/** A cell that a feature cannot take. The schema adds the row; the value is never named. */
export class CellError extends Error {
  constructor(
    readonly column: string,
    problem: string,
    readonly hint = "",
  ) {
    super(problem);
  }
}

export const SPACE = String.raw`\p{White_Space}\x1c-\x1f`;
const SPACES = new RegExp(`[${SPACE}]+`, "u");
const TRIMMED = new RegExp(`[^${SPACE}](?:.*[^${SPACE}])?`, "su");
const DECIMAL = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i;
const MISSING = new Set(["", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"]);
const FOLDED_MISSING = new Set(Array.from(MISSING, typedValue));

function trim(text: string): string {
  return TRIMMED.exec(text)?.[0] ?? "";
}

export function isMissing(cell: Cell): boolean {
  return typeof cell === "string" ? MISSING.has(trim(cell)) : cell == null || Number.isNaN(cell);
}

export function asText(cell: Value): string {
  return typeof cell === "boolean" ? (cell ? "True" : "False") : String(cell);
}

function tidied(cell: Value): string {
  const visible = asText(cell).replace(/[\0\u200b\u200e\u200f\u2060\ufeff]/g, "");
  const narrow = visible.replace(/[\uff01-\uff5e]/g, (wide) => wide.normalize("NFKC"));
  return trim(narrow.normalize("NFC")).split(SPACES).join(" ");
}

/** Equal for texts that Unicode's case folding makes equal. That keeps the dotless i apart. */
export function folded(cell: Value): string {
  return tidied(cell).replace(/[^\u0131]+/gu, (run) => run.toLowerCase().toUpperCase());
}

/** The number that a cell is or spells, or else its folded text. */
function typedValue(cell: Value): number | string {
  if (typeof cell !== "string" || DECIMAL.test(cell)) return Number(cell);
  const text = folded(cell).replace(/(?<=\p{L})\.$/u, "");
  if (DECIMAL.test(text)) return Number(text);
  const truth = ["FALSE", "TRUE"].indexOf(text);
  return truth < 0 ? text : truth;
}

function exact(cell: Value): number | string {
  return typeof cell === "string" ? cell : Number(cell);
}

/** Gives the position of the one value that a cell matches. */
export function matcher(values: readonly Value[]): (cell: Cell) => number | undefined {
  const comparisons = [exact, tidied, folded, typedValue].map((keyOf) => {
    const positions = new Map<number | string, number | undefined>();
    values.forEach((value, position) => {
      const key = keyOf(value);
      positions.set(key, keyOf !== exact && positions.has(key) ? undefined : position);
    });
    return { keyOf, positions };
  });
  return (cell) => {
    if (cell == null || Number.isNaN(cell)) return undefined;
    const value = typeof cell === "string" && !comparisons[0].positions.has(cell) ? trim(cell) : cell;
    for (const { keyOf, positions } of comparisons) {
      const key = keyOf(value);
      if (positions.has(key)) return positions.get(key);
    }
    return undefined;
  };
}

/** The number that a text spells, if it can spell only one. */
export function soleNumber(cell: Cell): number | undefined {
  const readings = typeof cell === "string" ? numberReadings(tidied(cell)) : [];
  return readings.length === 1 ? readings[0] : undefined;
}

/** Reads a column's cell as a finite number. It gives NaN for a missing value. */
export type CellReader = (cell: Cell) => number;

function reader(
  missingValues: readonly Value[],
  read: (cell: Value, typed: number | string) => number,
): CellReader {
  const missing = new Set(missingValues.map(typedValue));
  return (cell) => {
    if (cell == null || Number.isNaN(cell)) return NaN;
    const typed = typedValue(cell);
    if (missing.has(typed) || FOLDED_MISSING.has(typed)) return NaN;
    return read(cell, typed);
  };
}

export function numberReader(column: string, missingValues: readonly Value[] = []): CellReader {
  const missing = new Set(missingValues.map(typedValue));
  return reader(missingValues, (cell, typed) => {
    const readings = typeof typed === "number" ? [typed] : numberReadings(tidied(cell));
    if (readings.length > 1)
      throw new CellError(
        column,
        "has a mark that could be decimal or group thousands",
        "Pass it as a number.",
      );
    if (!Number.isFinite(readings[0])) throw new CellError(column, "is not a finite number");
    return missing.has(readings[0]) ? NaN : readings[0];
  });
}

/** A date is read as its days since 1970-01-01. */
export function dateReader(column: string, missingValues: readonly Value[] = []): CellReader {
  return reader(missingValues, (cell) => {
    const readings = dateReadings(tidied(cell));
    if (readings.length === 1) return readings[0];
    const problem = readings.length ? "has a day and a month that could be swapped" : "is not a date";
    throw new CellError(column, problem, "Write it as in 2024-01-31, or pass a Date.");
  });
}
