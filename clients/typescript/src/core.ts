/** What every platform shares. Another runtime passes its own `Platform` to `connectWith`. */
export type { Classifier, PredictOptions } from "./classifier.js";
export { type Client, type ClientOptions, connectWith, type Login } from "./client.js";
export { type Engine, LocalEngine } from "./engine.js";
export { AbortError, InputError, type Reason, REASONS, VeilError } from "./errors.js";
export type { Grant, ModelInfo } from "./gen/veilml/v1/model_store_pb.js";
export type { Connection, Platform } from "./platform.js";
export type { Primitives } from "./protocol/primitives.js";
export type { Input } from "./schema/encoder.js";
export type { Row } from "./schema/rows.js";
export type { Schema } from "./schema/schema.js";
export type { Cell, Value } from "./schema/value.js";
export { Token } from "./token.js";
