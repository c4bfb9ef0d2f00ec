/** What a form should ask for in each column. */
import type { Feature } from "./fields.js";
import type { Value } from "./value.js";

export type Input =
  /** With `other`, a value that is not listed is accepted too. */
  | { column: string; kind: "category"; values: readonly Value[]; other: boolean }
  /** A number outside `range` is refused. */
  | { column: string; kind: "number"; range?: readonly [number, number] }
  | { column: string; kind: "text" };

function statedBy(feature: Feature): Input[] {
  switch (feature.kind) {
    case "category":
      return [
        { column: feature.column, kind: "category", values: feature.values, other: feature.other ?? false },
      ];
    case "text":
      return [{ column: feature.column, kind: "text" }];
    case "counts":
      return feature.columns.map((column) => ({ column, kind: "number", range: [0, feature.limit] }));
    case "flags":
      return [];
    default: {
      const range = feature.valid ?? ("range" in feature ? feature.range : undefined);
      return feature.column === undefined ? [] : [{ column: feature.column, kind: "number", range }];
    }
  }
}

/** The first feature that says something of a column describes it. Any other column is a number. */
export function inputsOf(columns: readonly string[], features: readonly Feature[]): Input[] {
  const stated = features.flatMap(statedBy).reverse();
  const byColumn = new Map(stated.map((input) => [input.column, input]));
  return columns.map((column) => byColumn.get(column) ?? { column, kind: "number" });
}
