/** A real value from a row: a column, or a formula over columns and derived steps. NaN stands for missing. */
import { CellError, dateReader, isMissing, numberReader } from "./cells.js";
import { distinctInputs, type Input, type Reader, type RowState, type Scope, type Step } from "./encoder.js";
import { invalidSchema, type SourceFields } from "./fields.js";
import { compile } from "./formula.js";

type Range = readonly [number, number];

interface Limits {
  range?: Range;
  required?: boolean;
}

export function within(
  column: string,
  value: number,
  range?: Range,
  show: (end: number) => string = String,
): number {
  if (range && (value < range[0] || value > range[1]))
    throw new CellError(column, `is outside the model's range, ${show(range[0])} to ${show(range[1])}`);
  return value;
}

export function noValue(column: string): CellError {
  return new CellError(column, "gives no value", "This model needs a value here.");
}

function dayAsText(days: number): string {
  const date = new Date(days * 86_400_000);
  return Number.isNaN(date.getTime()) ? `day ${days}` : date.toISOString().split("T")[0];
}

function overlap(left?: Range, right?: Range): Range | undefined {
  return left && right ? [Math.max(left[0], right[0]), Math.min(left[1], right[1])] : (left ?? right);
}

export function source(fields: SourceFields, scope: Scope, { range, required }: Limits = {}): Reader<number> {
  const { date, missing_values } = fields;
  // The value's range is a cell's only where there is no formula.
  const cellRange = overlap(fields.valid, fields.column === undefined ? undefined : range);
  const named: Input[] = [];
  const steps = new Set<Step>();

  const evaluate = compile<RowState>(fields.column ?? fields.formula, {
    column(column) {
      const place = scope.position(column);
      const readCell = (date ? dateReader : numberReader)(column, missing_values);
      named.push(date ? { column, kind: "date" } : { column, kind: "number", range: cellRange });
      return ({ cells }) => within(column, readCell(cells[place]), cellRange, date ? dayAsText : String);
    },
    derived(number, output) {
      const step = scope.steps.at(number);
      if (!step || output >= step.outputs) throw invalidSchema("uses a derived value that it does not list");
      steps.add(step);
      return (row) => (row.derived[number] ??= step.read(row))[output];
    },
  });

  const inputs = distinctInputs([...named, ...[...steps].flatMap((step) => step.inputs)]);
  if (!inputs.length) throw invalidSchema("has a formula that uses no column");
  const [{ column: first }] = inputs;
  return {
    inputs,
    depth: Math.max(0, ...Array.from(steps, (step) => step.depth)),
    read(row) {
      const value = evaluate(row);
      if (value === Infinity) throw new CellError(first, "leaves the model's formula undefined");
      if (required && Number.isNaN(value)) {
        const empty = inputs.find(({ column }) => isMissing(row.cells[scope.position(column)]));
        throw noValue(empty?.column ?? first);
      }
      if (range && (value < range[0] || value > range[1]))
        throw new CellError(first, "gives a derived value that is outside the model's range");
      return value;
    },
  };
}
