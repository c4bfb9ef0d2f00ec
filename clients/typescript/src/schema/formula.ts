/** Formulas over columns. NaN stands for a missing value, and Infinity for an undefined one. */
import { InputError, VeilError } from "../errors.js";

const MAX_PARTS = 500;
const MAX_DEPTH = 40;

type Operator = (a: number, b: number) => number;

const UNARY: Record<string, Operator> = {
  abs: Math.abs,
  sqrt: Math.sqrt,
  exp: Math.exp,
  ln: Math.log,
  log10: Math.log10,
  floor: Math.floor,
  ceil: Math.ceil,
  float32: Math.fround,
};
const BINARY: Record<string, Operator> = {
  "+": (a, b) => a + b,
  "-": (a, b) => a - b,
  "*": (a, b) => a * b,
  "/": (a, b) => a / b,
  pow: Math.pow,
  min: Math.min,
  max: Math.max,
  "<": (a, b) => Number(a < b),
  "<=": (a, b) => Number(a <= b),
  "==": (a, b) => Number(a === b),
};

function applied(operator: Operator, a: number, b = 0): number {
  if (Number.isNaN(a) || Number.isNaN(b)) return NaN;
  const result = a === Infinity || b === Infinity ? Infinity : operator(a, b);
  return Number.isFinite(result) ? result : Infinity;
}

/** Checks a formula from a schema, and turns it into a function of a row. */
export function compile<Row>(
  formula: unknown,
  column: (name: string) => (row: Row) => number,
): (row: Row) => number {
  let parts = 0;
  function part(node: unknown, depth: number): (row: Row) => number {
    if (++parts > MAX_PARTS || depth > MAX_DEPTH)
      throw new VeilError("TOO_LARGE", "A formula in the schema is too large.");
    if (typeof node === "string") return column(node);
    if (node === null) return () => NaN;
    if (typeof node === "number" && Number.isFinite(node)) return () => node;
    const [name, ...rest] = Array.isArray(node) ? (node as unknown[]) : [];
    const [a, b, c] = rest.map((operand) => part(operand, depth + 1));
    if (typeof name === "string") {
      if (rest.length === 1 && Object.hasOwn(UNARY, name)) return (row) => applied(UNARY[name], a(row));
      if (rest.length === 2 && Object.hasOwn(BINARY, name))
        return (row) => applied(BINARY[name], a(row), b(row));
    }
    if (rest.length !== 3 || name !== "if")
      throw new InputError("A formula in the schema has an unknown operator.");
    return (row) => {
      const [condition, then, otherwise] = [a(row), b(row), c(row)];
      return Number.isFinite(condition) ? (condition ? then : otherwise) : condition;
    };
  }
  return part(formula, 0);
}
