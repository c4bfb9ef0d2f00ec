/** The vectors that every client shares. tests/vectors/layers.py says what their fields mean. */
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { VeilError } from "../src/errors.js";
import { BaseSender } from "../src/protocol/base-ot.js";
import { range } from "../src/protocol/circuit.js";
import { OtReceiver } from "../src/protocol/extension.js";
import { Plan, type Shape } from "../src/protocol/plan.js";
import { Round } from "../src/protocol/round.js";
import { digest, Permutation, toBytes, toWords } from "../src/protocol/symmetric.js";
import { openTable } from "../src/protocol/table.js";
import type { Unknown } from "../src/schema/features.js";
import { type Row, Schema } from "../src/schema/schema.js";
import { Token } from "../src/token.js";

type Texts<Names extends string> = Record<Names, string>;

const unhex = (text: string) => Buffer.from(text, "hex");
const hex = (data: Uint8Array | Uint32Array) =>
  Buffer.from(data instanceof Uint32Array ? toBytes(data) : data).toString("hex");

async function outcome(solve: () => unknown): Promise<object> {
  try {
    return { output: await solve() };
  } catch (error) {
    if (error instanceof VeilError) return { error: error.reason };
    throw error;
  }
}

function layer(name: string, solve: (input: never) => unknown): void {
  const file = readFileSync(new URL(`../../../tests/vectors/${name}.json`, import.meta.url), "utf8");
  for (const { name: title, input, ...expected } of JSON.parse(file) as { name: string; input: never }[]) {
    void test(`${name}: ${title}`, async () => {
      assert.deepEqual(await outcome(() => solve(input)), expected);
    });
  }
}

function receiverOf(input: Texts<"base_key_seed" | "session_id">): OtReceiver {
  return new OtReceiver(
    unhex(input.session_id),
    new Permutation(unhex(input.base_key_seed)).expand(new Uint32Array(4), 256),
  );
}

layer(
  "symmetric",
  ({ label, parts, key, block }: Texts<"label" | "key" | "block"> & { parts: string[] }) => ({
    digest: hex(digest(label, ...parts.map(unhex))),
    expand_0_to_2: hex(new Permutation(unhex(key)).expand(toWords(unhex(block)), 3)),
    hash_0_to_2: hex(new Permutation(unhex(key)).hash(toWords(unhex(block.repeat(3))), 0)),
  }),
);

layer("token", ({ file }: Texts<"file">) => {
  const { owner, name, key } = Token.parse(file);
  return { owner, name, key_id: key.id };
});

layer("table", async ({ token, shape, ciphertexts }: Texts<"token" | "ciphertexts"> & { shape: Shape }) => {
  const plan = new Plan(shape);
  const words = await openTable(Token.parse(token).key, plan, unhex(ciphertexts));
  const value = (at: number) =>
    words
      .subarray(at * plan.limbs, (at + 1) * plan.limbs)
      .reduceRight((high, limb) => (high << 32n) + BigInt(limb), 0n);
  return {
    table: range(plan.lines).map((line) =>
      range(plan.columns).map((at) => String(value(line * plan.columns + at))),
    ),
  };
});

layer("base_ot", ({ secret, session_id, points }: Texts<"secret" | "session_id" | "points">) => {
  const sender = new BaseSender(unhex(secret));
  return { point: hex(sender.point), keys: hex(sender.keys(unhex(session_id), unhex(points))) };
});

layer("extension", (input: Texts<"base_key_seed" | "session_id" | "nonce"> & { count: number }) => {
  const receiver = receiverOf(input);
  const { pool, message } = receiver.extend(input.count, unhex(input.nonce));
  const { keys, flips } = pool.choose(new Uint8Array(input.count));
  return { trees: hex(receiver.trees), extension: hex(message), choices: hex(flips), keys: hex(keys) };
});

type Call = Texts<"base_key_seed" | "session_id" | "nonce" | "score_hash_key" | "tables"> & {
  shape: Shape;
  table: string[][];
  choices: number[][];
  numbers: number[][];
};

function scored(input: Call): { round: Round; flips: Uint8Array } {
  const plan = new Plan(input.shape);
  const limbs = (value: string) =>
    range(plan.limbs).map((i) => Number(BigInt.asUintN(32, BigInt(value) >> BigInt(32 * i))));
  const table = Uint32Array.from(input.table.flat().flatMap(limbs));
  const terms = Uint32Array.from(
    input.choices.flatMap((choices, row) => [...choices, ...input.numbers[row]]),
  );
  const round = new Round(
    plan,
    table,
    receiverOf(input),
    { count: input.choices.length, terms },
    unhex(input.nonce),
  );
  return {
    round,
    flips: round.scored({ hashKey: unhex(input.score_hash_key), tables: unhex(input.tables) }),
  };
}

layer("calls", (input: Call & Texts<"decide_hash_key" | "gates" | "decoding">) => {
  const { round, flips } = scored(input);
  const indexes = round.decided({
    hashKey: unhex(input.decide_hash_key),
    gates: unhex(input.gates),
    decoding: unhex(input.decoding),
  });
  return {
    extension: hex(round.extension),
    score_flips: hex(round.flips),
    decide_flips: hex(flips),
    indexes: [...indexes],
  };
});

layer(
  "spans",
  (input: Omit<Call, "table" | "choices" | "numbers" | "tables"> & Texts<"seed"> & { rows: number }) => {
    const { shape, rows } = input;
    const plan = new Plan(shape);
    const stream = (part: number, length: number) => {
      const blocks = new Permutation(unhex(input.seed)).expand(
        Uint32Array.of(part, 0, 0, 0),
        Math.ceil(length / 16),
      );
      return toBytes(blocks).subarray(0, length);
    };
    const [values, terms] = [stream(1, plan.lines * plan.columns), stream(2, rows * plan.terms)];
    const { round, flips } = scored({
      ...input,
      table: [Array.from(values, String)],
      choices: range(rows).map((row) => shape.choices.map((size, i) => terms[row * plan.terms + i] % size)),
      numbers: range(rows).map((row) =>
        shape.numbers.map((bits, i) => terms[row * plan.terms + shape.choices.length + i] % 2 ** bits),
      ),
      tables: hex(stream(3, rows * plan.tableBytes)),
    });
    return {
      table_bytes: rows * plan.tableBytes,
      sent: hex(digest("vector", round.extension, round.flips, flips)),
    };
  },
);

layer("schema", (input: { schema: object; rows: Row[]; unknown: Unknown }) => {
  const schema = new Schema(JSON.stringify(input.schema));
  const split = schema.shape.choices.length;
  const encoded = (row: Row) => {
    try {
      const { terms } = schema.encode([row], input.unknown);
      return { choices: [...terms.subarray(0, split)], numbers: [...terms.subarray(split)] };
    } catch (error) {
      return (error as VeilError).reason;
    }
  };
  return { shape: schema.shape, rows: input.rows.map(encoded) };
});
