// A form for any model, built from its schema. It needs veilml.js, worker.js, model.token and settings.json
// beside it. Every visitor can read all four: see docs/browser.md before you put it on a public site.
import { connect } from "./veilml.js";

const form = document.querySelector("form");
const result = document.querySelector("#result");

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** A control for one column, and a function that reads it. An empty control is a missing value. */
function controlFor(input) {
  if (input.kind === "category") {
    const options = input.values.map((value) => new Option(String(value)));
    const control = element("select", {}, new Option(""), ...options);
    return { control, read: () => input.values[control.selectedIndex - 1] ?? null };
  }
  const [min, max] = input.range ?? ["", ""];
  const control = {
    text: () => element("textarea", { rows: 4 }),
    date: () => element("input", { type: "date" }),
    number: () => element("input", { type: "number", step: "any", min, max }),
  }[input.kind]();
  return { control, read: () => control.value || null };
}

function showError(error) {
  result.textContent = [error.message, error.hint].filter(Boolean).join(" ");
}

async function fetchFile(name) {
  const response = await fetch(name);
  if (!response.ok) throw new Error(`Cannot load ${name}.`);
  return response.text();
}

async function start() {
  const [settings, token] = await Promise.all(["settings.json", "model.token"].map(fetchFile));
  const { gateway, credential } = JSON.parse(settings);
  const client = await connect(gateway, { credential });
  const classifier = await client.classifier(token);
  const { inputs, label } = classifier.schema;

  const fields = inputs.map(controlFor);
  for (const [at, { control }] of fields.entries()) {
    const caption = element("label", { htmlFor: `field-${at}` }, inputs[at].column);
    control.id = caption.htmlFor;
    document.querySelector("#fields").append(caption, control);
  }

  async function classify() {
    const row = fields.map(({ read }) => read());
    if (row.every((cell) => cell === null)) return "Fill in at least one field.";
    const [answer] = await classifier.predict([row]);
    const unchanged = fields.every(({ read }, at) => read() === row[at]);
    return unchanged ? `${label || "Result"}: ${answer}` : "";
  }

  let busy = false;
  form.addEventListener("input", () => (result.textContent = ""));
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (busy) return; // each answer costs a row of the budget
    busy = true;
    result.textContent = "Classifying…";
    await classify().then((text) => (result.textContent = text), showError);
    busy = false;
  });
  form.hidden = false;
  result.textContent = "";
}

start().catch(showError);
