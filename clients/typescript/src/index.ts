export type { Classifier, PredictOptions } from "./classifier.js";
export { type Client, connect, type ConnectOptions, type Login } from "./client.js";
export { InputError, type Reason, REASONS, VeilError } from "./errors.js";
export type { Grant, ModelInfo } from "./gen/veilml/v1/model_store_pb.js";
export type { Cell, Value } from "./schema/cells.js";
export type { Row, Schema } from "./schema/schema.js";
export { Token } from "./token.js";
