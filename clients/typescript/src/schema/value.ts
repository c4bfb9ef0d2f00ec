export type Value = string | number | boolean;
export type Cell = Value | null | undefined;
