/** What every kind of feature is made into, and the arithmetic that the kinds share. */
import type { Cell, Value } from "./value.js";

/** What to do with a category that the model does not list. */
export type Unknown = "error" | "missing";

/** What a form should ask for in one column. */
export type Input =
  /** With `other`, a value that is not listed is accepted too. */
  | { column: string; kind: "category"; values: readonly Value[]; other: boolean }
  /** A number outside `range` is refused. */
  | { column: string; kind: "number"; range?: readonly [number, number] }
  | { column: string; kind: "date" | "text" };

/** One row on its way through the features. */
export interface RowState {
  readonly cells: readonly Cell[];
  readonly unknown: Unknown;
  /** The outputs of the derived steps that have been worked out, by step. */
  readonly derived: (readonly number[] | undefined)[];
}

/** Anything that is worked out from a row's cells. */
export interface Reader<Result> {
  /** The columns that it reads. */
  readonly inputs: readonly Input[];
  /** The longest chain of derived steps that it uses. */
  readonly depth: number;
  read(row: RowState): Result;
}

export interface Choice extends Reader<number> {
  readonly entries: number;
}

export interface Step extends Reader<readonly number[]> {
  readonly outputs: number;
}

/** What a feature may refer to. */
export interface Scope {
  /** A column's place in a row. Fails if the schema does not list it. */
  position(column: string): number;
  readonly steps: readonly Step[];
}

/** A feature that gives numbers. */
export interface Numbers {
  readonly inputs: readonly Input[];
  /** Of each number. */
  readonly bits: readonly number[];
  /** A bound on the sum of the numbers' squares. */
  readonly squaredLength: bigint;
  /** `numbers` starts as zeros, and the feature's own begin at `at`. */
  write(row: RowState, numbers: Uint32Array, at: number): void;
}

export function nearest(value: number): number {
  return Math.floor(value + 0.5);
}

export const NORMS: Record<"l1" | "l2" | "max", (values: readonly number[]) => number> = {
  l1: (values) => values.reduce((sum, value) => sum + Math.abs(value), 0),
  l2: (values) => Math.sqrt(values.reduce((sum, value) => sum + value * value, 0)),
  max: (values) => values.reduce((largest, value) => Math.max(largest, Math.abs(value)), 0),
};

/** One input for each column that is named: the first that says more than "a number", if any does. */
export function distinctInputs(inputs: readonly Input[]): Input[] {
  const isVague = (input: Input) =>
    (input.kind === "number" && !input.range) || (input.kind === "category" && !input.values.length);
  const byColumn = new Map<string, Input>();
  for (const input of inputs) {
    const known = byColumn.get(input.column);
    if (!known || (isVague(known) && !isVague(input))) byColumn.set(input.column, input);
  }
  return [...byColumn.values()];
}
