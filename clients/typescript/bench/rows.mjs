// Reads a job from benchmarks/typescript.py, and prints the seconds and the label of each row.
import { readFileSync } from "node:fs";
import { performance } from "node:perf_hooks";
import { stdin } from "node:process";
import { json } from "node:stream/consumers";
import { connect } from "veilml";

const { address, caFile, password, tokens, rows } = await json(stdin);
const client = await connect(address, { ca: readFileSync(caFile) });
await client.login("user", password);

async function timed(predict) {
  const start = performance.now();
  const [label] = await predict();
  return [(performance.now() - start) / 1000, label];
}

const [warm, first] = [[], []];
const classifier = await client.classifier(tokens.pop());
for (const row of rows) warm.push(await timed(() => classifier.predict([row])));
for (const [trial, token] of tokens.entries()) {
  first.push(await timed(async () => (await client.classifier(token)).predict([rows[trial]])));
}
console.log(JSON.stringify({ warm, first }));
client.close();
