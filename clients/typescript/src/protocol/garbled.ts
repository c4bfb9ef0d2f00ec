/**
 * Evaluates half gates (Zahur, Rosulek and Evans, ePrint 2014/756) on many rows at once, with no branch on a
 * label. The user learns the output wires' values, and no other wire's.
 */
import { expectLength } from "../errors.js";
import type { Circuit } from "./circuit.js";
import type { Primitives } from "./primitives.js";
import { bitAt, Permutation, toWords } from "./symmetric.js";

export interface GarbledCircuit {
  hashKey: Uint8Array;
  gates: Uint8Array;
  decoding: Uint8Array;
}

/** Each row's output as a number. `inputs` holds the user's labels, in the order [wire][row]. */
export function evaluate(
  primitives: Primitives,
  circuit: Circuit,
  rows: number,
  inputs: Uint32Array,
  reply: GarbledCircuit,
): Uint32Array {
  expectLength("The gates", reply.gates, 32 * circuit.andGates * rows);
  expectLength("The decoding", reply.decoding, Math.ceil((circuit.outputs.length * rows) / 8));
  const permutation = new Permutation(primitives, reply.hashKey);
  const gates = toWords(reply.gates);
  const stride = 4 * rows;
  const labels = new Uint32Array(circuit.wires * stride);
  labels.set(inputs, stride);
  let used = 0;
  for (const { xors, left, right, first } of circuit.layers) {
    for (let gate = 0; gate < xors.length; gate += 3) {
      const output = xors[gate] * stride;
      const a = xors[gate + 1] * stride;
      const b = xors[gate + 2] * stride;
      for (let i = 0; i < stride; i++) labels[output + i] = labels[a + i] ^ labels[b + i];
    }
    const half = left.length * stride;
    const operands = new Uint32Array(2 * half);
    for (let gate = 0, at = 0; gate < left.length; gate++) {
      for (let i = 0; i < stride; i++, at++) {
        operands[at] = labels[left[gate] * stride + i];
        operands[half + at] = labels[right[gate] * stride + i];
      }
    }
    const hashes = permutation.hash(operands, used / 4);
    for (let i = 0; i < half; i++) {
      const fromLeft = gates[used + i] & -(operands[i & ~3] & 1);
      const fromRight = (gates[used + half + i] ^ operands[i]) & -(operands[half + (i & ~3)] & 1);
      labels[first * stride + i] = hashes[i] ^ hashes[half + i] ^ fromLeft ^ fromRight;
    }
    used += 2 * half;
  }
  const results = new Uint32Array(rows);
  circuit.outputs.forEach((wire, bit) => {
    for (let row = 0; row < rows; row++) {
      results[row] |=
        ((labels[wire * stride + 4 * row] & 1) ^ bitAt(reply.decoding, bit * rows + row)) << bit;
    }
  });
  return results;
}
