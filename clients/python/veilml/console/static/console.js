// The console's few moving parts. Text from the server only ever goes into textContent or value.
"use strict";

const POLL_MILLISECONDS = 50;
const REFRESH_MILLISECONDS = 1000;
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

async function follow(card) {
  const [bar, status] = [card.querySelector("progress"), card.querySelector("[role=status]")];
  try {
    const response = await fetch(card.dataset.poll);
    const isLost = !response.ok || response.redirected;
    const { text, done, total, go } = isLost ? {} : await response.json();
    if (document.querySelector("form[aria-busy]")) return; // moving on would cut off the form that is being sent
    if (isLost) return location.reload();
    if (go) return location.replace(go);
    if (status.textContent !== text) status.textContent = text;
    if (total) Object.assign(bar, { max: total, value: done });
    else bar.removeAttribute("value");
  } catch {
    status.textContent = "The console does not answer. Is it still running in your terminal?";
  }
  setTimeout(follow, Number(card.dataset.every ?? POLL_MILLISECONDS), card);
}
all("[data-poll]").forEach(follow);

// A list that follows the work. It is replaced only when it has changed, and the keyboard keeps its place.
async function refresh(region) {
  try {
    const page = new DOMParser().parseFromString(await (await fetch(location.href)).text(), "text/html");
    const fresh = page.getElementById(region.id);
    if (!fresh) return location.reload();
    if (!fresh.isEqualNode(region)) {
      const focused = region.contains(document.activeElement) && document.activeElement.href;
      region.replaceChildren(...fresh.childNodes);
      all("a", region).find((link) => link.href === focused)?.focus();
      document.querySelector(".pulse").hidden = page.querySelector(".pulse").hidden;
    }
  } catch {
    // The console may be busy or gone; what is shown stays.
  }
  setTimeout(refresh, REFRESH_MILLISECONDS, region);
}
all("[data-refresh]").forEach((region) => setTimeout(refresh, REFRESH_MILLISECONDS, region));

// A second click must not spend a budget twice.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.hasAttribute("aria-busy") || (form.dataset.confirm && !confirm(form.dataset.confirm))) {
    event.preventDefault();
  } else if (form.method === "post" && !form.classList.contains("download")) {
    form.setAttribute("aria-busy", "true");
  }
});
addEventListener("pageshow", () => all("form").forEach((form) => form.removeAttribute("aria-busy")));

// How the last file was read says nothing of the next, so only what was set since the page came is kept.
function resetReading(form) {
  for (const control of all("[data-reading] :is(input, select):not([data-edited])", form)) {
    if (control.type === "checkbox") control.checked = false;
    else control.value = "";
  }
}
for (const control of all("[data-reading] :is(input, select)")) {
  control.addEventListener("input", () => control.toggleAttribute("data-edited", true));
}

for (const input of all(".drop input")) {
  input.addEventListener("change", () => {
    const [file, drop, limit] = [input.files[0], input.parentElement, Number(input.dataset.limit)];
    const problem = file?.size > limit ? `The console takes up to ${limit >> 20} MiB. Use the command line for this file.` : "";
    input.setCustomValidity(problem);
    input.setAttribute("aria-invalid", Boolean(problem));
    input.form.elements[`${input.name}_kept`]?.remove();
    resetReading(input.form);
    document.getElementById(`${input.name}-error`)?.remove();
    drop.classList.toggle("filled", Boolean(file));
    drop.querySelector("strong").textContent = file ? file.name : "Choose a file";
    drop.querySelector("span").textContent = problem || (file ? "Choose another file to replace it" : "or drop it here");
  });
}

for (const button of all("[data-example]")) {
  button.addEventListener("click", () => {
    const controls = all("[name^=cell-]", button.form);
    JSON.parse(button.dataset.example).forEach((cell, n) => (controls[n].value = cell));
    button.form.dispatchEvent(new Event("input"));
  });
}

// An answer must not stand beside input that it was not given for.
for (const answer of all("[data-answer]")) {
  document.querySelector("form.input")?.addEventListener("input", (event) => {
    if (event.target.matches("[data-filter]")) return;
    answer.hidden = true;
    all("[data-stale]").forEach((note) => (note.hidden = false));
  });
}

// What was typed outlasts a visit to another page in this tab.
for (const form of all("[data-remember]")) {
  for (const control of all("input:is([type=text], [type=checkbox]), textarea", form)) {
    const [key, property] = [`${form.dataset.remember} ${control.name}`, control.type === "checkbox" ? "checked" : "value"];
    if (key in sessionStorage) control[property] = JSON.parse(sessionStorage[key]);
    control.addEventListener("input", () => (sessionStorage[key] = JSON.stringify(control[property])));
  }
}

for (const button of all("[data-copy]")) {
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(document.getElementById(button.dataset.copy).textContent);
    button.textContent = "Copied";
  });
}

for (const button of all("[data-add-range]")) {
  button.addEventListener("click", () => {
    const last = all(".range", button.parentElement).at(-1);
    const row = last.cloneNode(true);
    all("input", row).forEach((input) => (input.value = ""));
    last.after(row);
    row.querySelector("input").focus();
  });
}

for (const box of all("[data-filter]")) {
  box.addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());
  box.addEventListener("input", () => {
    const wanted = box.value.trim().toLowerCase();
    for (const item of all(box.dataset.filter, box.form)) {
      item.hidden = !item.firstElementChild.textContent.toLowerCase().includes(wanted);
    }
  });
}

// A part with data-for="kind=a,b" shows only while the choice named "kind" is a or b.
for (const part of all("[data-for]")) {
  const [form, [name, values]] = [part.closest("form"), part.dataset.for.split("=")];
  const update = () => (part.hidden = !values.split(",").includes(form.elements[name].value));
  form.addEventListener("change", update);
  update();
}

// The column to predict has no other role.
for (const label of all("select[name=label]")) {
  const mark = () =>
    all(".role").forEach((cell, n) => {
      cell.firstElementChild.hidden = n === label.selectedIndex;
      cell.lastElementChild.hidden = n !== label.selectedIndex;
    });
  label.addEventListener("change", mark);
  mark();
}

for (const menu of all(".account")) {
  document.addEventListener("click", (event) => menu.contains(event.target) || (menu.open = false));
  menu.addEventListener("keydown", (event) => {
    if (event.key !== "Escape") return;
    menu.open = false;
    menu.firstElementChild.focus();
  });
}

// Lead the eye and the keyboard to what went wrong, or else to the answer.
["[aria-invalid]", "[role=alert][tabindex]", "[data-focus]"].flatMap((selector) => all(selector))[0]?.focus();
