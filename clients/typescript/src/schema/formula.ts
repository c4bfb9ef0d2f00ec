/** Formulas over columns. NaN stands for a missing value, and Infinity for an undefined one. */
import { VeilError } from "../errors.js";
import { invalidSchema } from "./fields.js";

const MAX_PARTS = 500;
const MAX_DEPTH = 40;

type Operator = (a: number, b: number) => number;

const UNARY: Record<string, Operator> = {
  abs: Math.abs,
  sqrt: Math.sqrt,
  exp: Math.exp,
  expm1: Math.expm1,
  ln: Math.log,
  ln1p: Math.log1p,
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

type Formula<Row> = (row: Row) => number;

/** How to read what a formula names. */
interface Operands<Row> {
  column(name: string): Formula<Row>;
  derived(step: number, output: number): Formula<Row>;
}

function isIndex(value: unknown): value is number {
  return Number.isInteger(value) && Number(value) >= 0;
}

/** Every operand is worked out, so that a bad cell is an error even in a branch that is not taken. */
function operation<Row>(name: string, operands: Formula<Row>[]): Formula<Row> {
  const [first, second, third] = operands;
  const arity = operands.length;
  if (arity === 1 && Object.hasOwn(UNARY, name)) return (row) => applied(UNARY[name], first(row));
  if (arity === 2 && Object.hasOwn(BINARY, name))
    return (row) => applied(BINARY[name], first(row), second(row));
  if (arity === 2 && name === "fill") {
    return (row) => {
      const [value, substitute] = [first(row), second(row)];
      return Number.isNaN(value) ? substitute : value;
    };
  }
  if (arity !== 3 || name !== "if") throw invalidSchema("has a formula with an unknown operator");
  return (row) => {
    const [condition, then, otherwise] = [first(row), second(row), third(row)];
    if (!Number.isFinite(condition)) return condition;
    return condition ? then : otherwise;
  };
}

/** Checks a formula from a schema, and turns it into a function of a row. */
export function compile<Row>(formula: unknown, operands: Operands<Row>): Formula<Row> {
  let parts = 0;
  function part(node: unknown, depth: number): Formula<Row> {
    if (++parts > MAX_PARTS || depth > MAX_DEPTH)
      throw new VeilError("TOO_LARGE", "A formula in the schema is too large.");
    if (typeof node === "string") return operands.column(node);
    if (node === null) return () => NaN;
    if (typeof node === "number" && Number.isFinite(node)) return () => node;
    const [name, ...rest] = Array.isArray(node) ? (node as unknown[]) : [];
    if (name === "derived" && rest.length === 2 && rest.every(isIndex))
      return operands.derived(rest[0], rest[1]);
    return operation(
      typeof name === "string" ? name : "",
      rest.map((operand) => part(operand, depth + 1)),
    );
  }
  return part(formula, 0);
}
