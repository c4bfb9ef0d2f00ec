/** The features that turn real values into the protocol's unsigned numbers. */
import { bitLength } from "../protocol/circuit.js";
import { CellError, numberReader } from "./cells.js";
import { nearest, type Numbers, type Scope } from "./encoder.js";
import { type FeatureOf, invalidSchema } from "./fields.js";
import { noValue, source, within } from "./source.js";

const FRACTION_BITS = 32;

/** The finest power of two at which the extent, and the rounding at its ends, fits the bits. */
function gridStep(extent: number, bits: number): number {
  const least = extent / (2 ** bits - 4);
  const power = 2 ** Math.round(Math.log2(least));
  return power < least ? 2 * power : power;
}

/** The lengths of the limbs of a number of so many bits, lowest first. */
function limbLengths(bits: number, limbBits: number): number[] {
  return Array.from({ length: Math.ceil(bits / limbBits) }, (_, limb) =>
    Math.min(limbBits, bits - limb * limbBits),
  );
}

function notWhole(column: string): CellError {
  return new CellError(column, "is not a whole number");
}

/** A flag that the value is there, its position on a grid, and the top bits of that position's square. */
export function realNumber(feature: FeatureOf<"number">, scope: Scope): Numbers {
  const {
    range,
    required,
    whole,
    bits: positionBits,
    square_bits: squareBits,
    limb_bits: limbBits,
  } = feature;
  const real = source(feature, scope, { range, required });
  const [low, high] = range;
  const step = whole ? 1 : gridStep(high - low, positionBits);
  const origin = step * Math.floor((low + high) / 2 / step);
  const dropped = BigInt(2 * positionBits - 2 - squareBits);
  const roundedSquare = (position: bigint) => (position * position + (1n << dropped) / 2n) >> dropped;

  const offset = 1n << BigInt(positionBits - 1);
  const positionFits = Math.max(high - origin, origin - low) / step <= offset - 1n;
  const squareFits = squareBits === 0 || roundedSquare(offset - 1n) >> BigInt(squareBits) === 0n;
  if (!positionFits || !squareFits) throw invalidSchema("gives a number too few bits");

  const flagBits = required ? 0 : 1;
  const bits = [flagBits, positionBits, squareBits].flatMap((length) => limbLengths(length, limbBits));
  return {
    inputs: real.inputs,
    bits,
    squaredLength: bits.reduce((sum, length) => sum + ((1n << BigInt(length)) - 1n) ** 2n, 0n),
    write(row, numbers, at) {
      const value = real.read(row);
      if (Number.isNaN(value)) return;
      if (whole && !Number.isInteger(value)) throw notWhole(real.inputs[0].column);
      const position = BigInt(nearest((value - origin) / step));
      // The three parts are joined, lowest first, and then cut into the limbs.
      let joined = (roundedSquare(position) << BigInt(positionBits)) | (position + offset);
      if (!required) joined = (joined << 1n) | 1n;
      for (const [limb, length] of bits.entries()) {
        numbers[at + limb] = Number(BigInt.asUintN(length, joined));
        joined >>= BigInt(length);
      }
    },
  };
}

/** One number for each column, none above `largest`. */
function block(
  columns: string[],
  scope: Scope,
  { largest, range }: { largest: number; range?: [number, number] },
  numberOf: (value: number, column: string) => number,
): Numbers {
  const readers = columns.map((column) => ({
    column,
    place: scope.position(column),
    read: numberReader(column),
  }));
  return {
    inputs: columns.map((column) => ({ column, kind: "number", range })),
    bits: columns.map(() => bitLength(largest)),
    squaredLength: BigInt(columns.length) * BigInt(largest) ** 2n,
    write({ cells }, numbers, at) {
      for (const [index, { column, place, read }] of readers.entries())
        numbers[at + index] = numberOf(within(column, read(cells[place]), range), column);
    },
  };
}

export function counts({ columns, limit, fractional }: FeatureOf<"counts">, scope: Scope): Numbers {
  const step = gridStep(limit, FRACTION_BITS);
  const largest = fractional ? 2 ** FRACTION_BITS - 1 : limit;
  return block(columns, scope, { largest, range: [0, limit] }, (count, column) => {
    if (Number.isNaN(count)) return 0;
    if (fractional) return nearest(count / step);
    if (!Number.isInteger(count)) throw notWhole(column);
    return count;
  });
}

export function flags({ columns, above }: FeatureOf<"flags">, scope: Scope): Numbers {
  return block(columns, scope, { largest: 1 }, (value, column) => {
    if (Number.isNaN(value)) throw noValue(column);
    return Number(value > above);
  });
}
