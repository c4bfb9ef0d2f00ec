/** The features that pick one entry of a list. Entry 0 means missing. */
import { CellError, isMissing, matcher, soleNumber } from "./cells.js";
import { type Choice, nearest, type Reader, type RowState, type Scope } from "./encoder.js";
import type { FeatureOf } from "./fields.js";
import { noValue, source } from "./source.js";

function category(feature: FeatureOf<"category">, scope: Scope): Choice {
  const { column, values, missing_values = [], other = false, required } = feature;
  const place = scope.position(column);
  const match = matcher([...values, ...missing_values]);

  function entryOf({ cells, unknown }: RowState): number {
    const found = match(cells[place]) ?? match(soleNumber(cells[place]));
    if (found !== undefined) return found < values.length ? found + 1 : 0;
    if (isMissing(cells[place])) return 0;
    if (other) return values.length + 1;
    if (unknown === "missing") return 0;
    const hint = 'Correct it, or pass { unknown: "missing" }.';
    throw new CellError(column, "is not one of the model's categories", hint);
  }

  return {
    entries: 1 + values.length + Number(other),
    inputs: [{ column, kind: "category", values, other }],
    depth: 0,
    read(row) {
      const entry = entryOf(row);
      if (required && entry === 0) throw noValue(column);
      return entry;
    },
  };
}

function byValue(real: Reader<number>, entries: number, entryOf: (value: number) => number): Choice {
  return {
    ...real,
    entries,
    read(row) {
      const value = real.read(row);
      return Number.isNaN(value) ? 0 : entryOf(value);
    },
  };
}

/** Entry 1 is everything under the first edge, and each edge starts the next entry. */
function bins(feature: FeatureOf<"bins">, scope: Scope): Choice {
  const { edges, required } = feature;
  return byValue(source(feature, scope, { required }), edges.length + 2, (value) =>
    edges.reduce((entry, edge) => entry + Number(edge <= value), 1),
  );
}

/** Entries 2 and up are the points of a grid, and entry 1 is everything beyond it. */
function gridWindow(feature: FeatureOf<"window">, scope: Scope): Choice {
  const { low, step, entries, range } = feature;
  return byValue(source(feature, scope, { range }), entries, (value) => {
    const point = nearest((value - low) / step);
    return point >= 2 && point < entries ? point : 1;
  });
}

export function choiceOf(feature: FeatureOf<"category" | "bins" | "window">, scope: Scope): Choice {
  if (feature.kind === "category") return category(feature, scope);
  return feature.kind === "bins" ? bins(feature, scope) : gridWindow(feature, scope);
}
