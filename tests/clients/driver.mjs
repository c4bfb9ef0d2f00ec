// Runs the installed package for the tests: one JSON line of a command in, one of its outcome out.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { inspect } from "node:util";
import { connect, REASONS, Token, VeilError } from "veilml";
import { tabulate } from "./node_modules/veilml/dist/schema/rows.js";
import { RowEncoder } from "./node_modules/veilml/dist/schema/schema.js";

let client, login, classifier, token;
const shown = (value) => inspect(value, { depth: null, showHidden: true, maxArrayLength: null });

const commands = {
  async connect(address, caFile, options) {
    client?.close();
    client = await connect(address, { ca: caFile ? readFileSync(caFile) : undefined, ...options });
  },
  async login(name, password) {
    login = await client.login(name, password);
    return login.credential;
  },
  async open(source, options) {
    classifier = await client.classifier(source, options);
  },
  parse: (text) => void (token = Token.parse(text)),
  async chunks(rows) {
    let chunks = 0;
    return { labels: await classifier.predict(rows, { progress: () => chunks++ }), chunks };
  },
  abort(rows) {
    const controller = new AbortController();
    const options = { signal: controller.signal, progress: (done) => controller.abort(done) };
    return classifier.predict(rows, options).catch(({ name, labels, cause }) => ({ name, labels, done: cause }));
  },
  predict: (rows, options) => classifier.predict(rows, options),
  together: (lists) => Promise.all(lists.map((rows) => classifier.predict(rows).catch((error) => error.reason))),
  models: async (filter) => (await client.models(filter)).map(({ owner, name }) => `${owner}/${name}`),
  encode(json, rows) {
    const encoder = new RowEncoder(json);
    const { columns, shape } = encoder.schema;
    return { maxLength: shape.maxLength, terms: [...encoder.encode(tabulate(columns, rows)).terms] };
  },
  inputs: () => classifier.schema.inputs,
  version: () => classifier.version,
  close: () => classifier.close(),
  logout: () => client.logout(),
  reasons: () => REASONS,
  print: () => [client, login, classifier, token].map((each) => shown(each) + JSON.stringify(each)).join(),
};

for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...operands] = JSON.parse(line);
  try {
    console.log(JSON.stringify({ result: (await commands[name](...operands)) ?? null }));
  } catch (error) {
    console.log(JSON.stringify({ reason: error instanceof VeilError ? error.reason : null, text: shown(error) }));
  }
}
