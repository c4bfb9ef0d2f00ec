/** The vectors that every client shares. tests/vectors/layers.py says what their fields mean. */
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { primitives as inBrowsers } from "../src/browser/primitives.js";
import { VeilError } from "../src/errors.js";
import { primitives as inNode } from "../src/node/primitives.js";
import { BaseSender } from "../src/protocol/base-ot.js";
import { range } from "../src/protocol/circuit.js";
import { OtReceiver } from "../src/protocol/extension.js";
import { Plan } from "../src/protocol/plan.js";
import type { Primitives } from "../src/protocol/primitives.js";
import { startScore } from "../src/protocol/round.js";
import { openSchema } from "../src/protocol/sealed-schema.js";
import { limbsOf, linesOf, setLimbs, type Shape } from "../src/protocol/shape.js";
import { EncryptedTable, NOISE_BYTES, SparsePlan } from "../src/protocol/sparse.js";
import { digest, keyStream, Permutation, toBytes, toWords } from "../src/protocol/symmetric.js";
import { openTable } from "../src/protocol/table.js";
import { CellError, dateReader, numberReader } from "../src/schema/cells.js";
import type { Unknown } from "../src/schema/encoder.js";
import { type Row, tabulate } from "../src/schema/rows.js";
import { RowEncoder } from "../src/schema/schema.js";
import { Token } from "../src/token.js";

type Texts<Names extends string> = Record<Names, string>;

const unhex = (text: string) => Buffer.from(text, "hex");
const hex = (data: Uint8Array | Uint32Array) =>
  Buffer.from(data instanceof Uint32Array ? toBytes(data) : data).toString("hex");

/** Value number `at`, among values of so many limbs. */
function joined(words: Uint32Array, at: number, limbs: number): bigint {
  return words
    .subarray(at * limbs, (at + 1) * limbs)
    .reduceRight((high, limb) => (high << 32n) + BigInt(limb), 0n);
}

async function outcome(solve: () => unknown): Promise<object> {
  try {
    return { output: await solve() };
  } catch (error) {
    if (error instanceof VeilError) return { error: error.reason };
    throw error;
  }
}

function vectors(name: string): unknown {
  return JSON.parse(readFileSync(new URL(`../../../tests/vectors/${name}.json`, import.meta.url), "utf8"));
}

function layer(name: string, solve: (input: never, primitives: Primitives) => unknown): void {
  for (const { name: title, input, ...expected } of vectors(name) as { name: string; input: never }[]) {
    void test(`${name}: ${title}`, async () => {
      for (const primitives of [inNode, inBrowsers])
        assert.deepEqual(await outcome(() => solve(input, primitives)), expected);
    });
  }
}

function receiverOf(input: Texts<"base_key_seed" | "session_id">, primitives: Primitives): OtReceiver {
  return new OtReceiver(
    primitives,
    unhex(input.session_id),
    new Permutation(primitives, unhex(input.base_key_seed)).expand(new Uint32Array(4), 256),
  );
}

layer(
  "symmetric",
  ({ label, parts, key, block }: Texts<"label" | "key" | "block"> & { parts: string[] }, primitives) => ({
    digest: hex(digest(label, ...parts.map(unhex))),
    expand_0_to_2: hex(new Permutation(primitives, unhex(key)).expand(toWords(unhex(block)), 3)),
    hash_0_to_2: hex(new Permutation(primitives, unhex(key)).hash(toWords(unhex(block.repeat(3))), 0)),
  }),
);

layer("token", ({ file }: Texts<"file">) => {
  const { owner, name, key } = Token.parse(file);
  return { owner, name, key_id: key.id };
});

layer(
  "table",
  async ({ token, shape, ciphertexts }: Texts<"token" | "ciphertexts"> & { shape: Shape }, primitives) => {
    const plan = new Plan(shape);
    const words = await openTable(primitives, Token.parse(token).key, shape, unhex(ciphertexts));
    return {
      table: range(linesOf(shape)).map((line) =>
        range(plan.columns).map((at) => String(joined(words, line * plan.columns + at, plan.limbs))),
      ),
    };
  },
);

layer("sealed_schema", async (input: Texts<"token" | "stored"> & { version: number; shape: Shape }) => ({
  schema: await openSchema(Token.parse(input.token), input.version, input.shape, unhex(input.stored)),
}));

layer(
  "base_ot",
  async ({ secret, session_id, points }: Texts<"secret" | "session_id" | "points">, primitives) => {
    const sender = new BaseSender(primitives, unhex(secret));
    return { point: hex(sender.point), keys: hex(await sender.keys(unhex(session_id), unhex(points))) };
  },
);

layer(
  "extension",
  async (input: Texts<"base_key_seed" | "session_id" | "nonce"> & { count: number }, primitives) => {
    const receiver = receiverOf(input, primitives);
    const { pool, message } = await receiver.extend(input.count, unhex(input.nonce));
    const { keys, flips } = pool.choose(new Uint8Array(input.count));
    return { trees: hex(receiver.trees), extension: hex(message), choices: hex(flips), keys: hex(keys) };
  },
);

type Call = Texts<"base_key_seed" | "session_id" | "nonce" | "score_hash_key" | "tables"> & {
  shape: Shape;
  table: string[][];
  choices: number[][];
  numbers: number[][];
};

async function scored(input: Call, primitives: Primitives) {
  const plan = new Plan(input.shape);
  const limbs = (value: string) =>
    range(plan.limbs).map((i) => Number(BigInt.asUintN(32, BigInt(value) >> BigInt(32 * i))));
  const table = Uint32Array.from(input.table.flat().flatMap(limbs));
  const terms = Uint32Array.from(
    input.choices.flatMap((choices, row) => [...choices, ...input.numbers[row]]),
  );
  const session = { primitives, table, receiver: receiverOf(input, primitives) };
  const score = await startScore(session, plan, { count: input.choices.length, terms }, unhex(input.nonce));
  return {
    score,
    decision: score.finish({ hashKey: unhex(input.score_hash_key), tables: unhex(input.tables) }),
  };
}

layer("calls", async (input: Call & Texts<"decide_hash_key" | "gates" | "decoding">, primitives) => {
  const { score, decision } = await scored(input, primitives);
  const indexes = decision.finish(primitives, {
    hashKey: unhex(input.decide_hash_key),
    gates: unhex(input.gates),
    decoding: unhex(input.decoding),
  });
  return {
    extension: hex(score.request.extension),
    score_flips: hex(score.request.flips),
    decide_flips: hex(decision.flips),
    indexes: [...indexes],
  };
});

layer(
  "spans",
  async (
    input: Omit<Call, "table" | "choices" | "numbers" | "tables"> & Texts<"seed"> & { rows: number },
    primitives,
  ) => {
    const { shape, rows } = input;
    const plan = new Plan(shape);
    const stream = (part: number, length: number) => {
      const blocks = new Permutation(primitives, unhex(input.seed)).expand(
        Uint32Array.of(part, 0, 0, 0),
        Math.ceil(length / 16),
      );
      return toBytes(blocks).subarray(0, length);
    };
    const [values, terms] = [stream(1, linesOf(shape) * plan.columns), stream(2, rows * plan.terms)];
    const { score, decision } = await scored(
      {
        ...input,
        table: [Array.from(values, String)],
        choices: range(rows).map((row) => shape.choices.map((size, i) => terms[row * plan.terms + i] % size)),
        numbers: range(rows).map((row) =>
          shape.numbers.map((bits, i) => terms[row * plan.terms + shape.choices.length + i] % 2 ** bits),
        ),
        tables: hex(stream(3, rows * plan.tableBytes)),
      },
      primitives,
    );
    return {
      table_bytes: rows * plan.tableBytes,
      sent: hex(digest("vector", score.request.extension, score.request.flips, decision.flips)),
    };
  },
);

type SparseCall = Texts<"seed"> & {
  shape: Shape & { max_length: number };
  choices: number[];
  numbers: number[];
};

layer("sparse_call", async ({ seed, choices, numbers, ...input }: SparseCall) => {
  const shape = { ...input.shape, maxLength: input.shape.max_length };
  const plan = new SparsePlan(shape);
  const stream = (name: string, length: number) =>
    keyStream(digest("vector", unhex(seed), Buffer.from(name)), length);
  const [lines, columns, limbs] = [linesOf(shape), shape.classes - 1, limbsOf(shape.width)];
  const values = toWords(await stream("table", 16 * columns * lines));
  const share = new Uint32Array(lines * columns * limbs);
  for (const at of range(columns * lines)) {
    const value = BigInt.asUintN(shape.width, joined(values, at, 4));
    setLimbs(share, ((at % lines) * columns + Math.floor(at / lines)) * limbs, limbs, value);
  }
  const table = await EncryptedTable.read(plan, share, await stream("runner", plan.tableBytes));
  const scored = table.score(Uint32Array.from([...choices, ...numbers]), await stream("noise", NOISE_BYTES));
  return {
    modulus_bits: plan.modulusBits,
    digest: hex(digest("vector", scored.digest)),
    shares: range(columns).map((column) =>
      String(joined(scored.shares, column, limbsOf(plan.decision.width))),
    ),
  };
});

layer("schema", (input: { schema: object; rows: Row[]; unknown: Unknown }) => {
  const encoder = new RowEncoder(JSON.stringify(input.schema));
  const { schema } = encoder;
  const split = schema.shape.choices.length;
  const encoded = (row: Row) => {
    try {
      const { terms } = encoder.encode(tabulate(schema.columns, [row]), input.unknown);
      return { choices: [...terms.subarray(0, split)], numbers: [...terms.subarray(split)] };
    } catch (error) {
      return (error as VeilError).reason;
    }
  };
  const { maxLength, ...shape } = schema.shape;
  return { shape: maxLength ? { ...shape, max_length: maxLength } : shape, rows: input.rows.map(encoded) };
});

for (const [kind, read] of Object.entries({ numbers: numberReader("x"), dates: dateReader("x") })) {
  void test(`cells: ${kind}`, () => {
    const expected = (vectors("cells") as Record<string, object>)[kind];
    const reading = (cell: string) => {
      try {
        return Number.isNaN(read(cell)) ? null : read(cell);
      } catch (error) {
        if (error instanceof CellError) return "BAD_INPUT";
        throw error;
      }
    };
    assert.deepEqual(
      Object.fromEntries(Object.keys(expected).map((cell) => [cell, reading(cell)])),
      expected,
    );
  });
}

void test("a Date is its instant in UTC", () => {
  const [[cell]] = tabulate(["x"], [new Date(Date.UTC(2020, 0, 5, 6))]);
  assert.equal(dateReader("x")(cell), 18266.25);
  assert.throws(() => tabulate(["x"], [{ x: new Date(NaN) }]), { reason: "BAD_INPUT" });
});
