import type { Value } from "./schema/value.js";

/** The reasons that a classifying client can meet. Match on these, never on an error's text. */
export const REASONS = [
  "ACCOUNT_DISABLED",
  "BAD_INPUT",
  "BUDGET_SPENT",
  "BUSY",
  "CIPHERTEXT_OUT_OF_RANGE",
  "DAMAGED_TOKEN",
  "FORBIDDEN",
  "GRANT_EXPIRED",
  "GRANT_REVOKED",
  "INCONSISTENT_OT",
  "INTERNAL",
  "INVALID_POINT",
  "KEY_LOST",
  "LOGIN_EXPIRED",
  "MALFORMED_MESSAGE",
  "MODEL_NOT_FOUND",
  "NOT_GRANTED",
  "NOT_LOGGED_IN",
  "SESSION_NOT_FOUND",
  "STOPPED",
  "STORAGE_FULL",
  "TABLE_KEY_RETIRED",
  "TIMED_OUT",
  "TOO_LARGE",
  "TOO_MANY_LOGINS",
  "UNREACHABLE",
  "UNSUPPORTED_VERSION",
  "WEAK_KEY",
  "WRONG_PASSWORD",
  "WRONG_TOKEN",
] as const;

export type Reason = (typeof REASONS)[number];

/** Any error that a user can cause or meet. It never holds a key, a credential or a row's value. */
export class VeilError extends Error {
  override name = "VeilError";
  /** From `predict`: the labels of the leading rows that were answered. Printing the error leaves them out. */
  declare readonly labels: Value[];

  constructor(
    readonly reason: Reason,
    message: string,
    readonly hint = "",
  ) {
    super(message);
    setLabels(this, []);
  }
}

export function setLabels(error: Error, labels: Value[]): void {
  Object.defineProperty(error, "labels", { value: labels, configurable: true });
}

/** A bad argument, file or row. */
export class InputError extends VeilError {
  override name = "InputError";

  constructor(message: string, hint = "") {
    super("BAD_INPUT", message, hint);
  }
}

/** What `signal` ended. Like the error of an aborted `fetch`, it is named AbortError. */
export class AbortError extends VeilError {
  override name = "AbortError";

  constructor(signal: AbortSignal) {
    super("STOPPED", "The work was stopped.");
    this.cause = signal.reason;
  }
}

export function throwIfAborted(signal?: AbortSignal): void {
  if (signal?.aborted) throw new AbortError(signal);
}

/** Makes an error again from its fields, after it has come from a service or from another thread. */
export function errorOf({
  reason,
  message,
  hint,
}: Pick<VeilError, "reason" | "message" | "hint">): VeilError {
  return reason === "BAD_INPUT" ? new InputError(message, hint) : new VeilError(reason, message, hint);
}

export function clientClosed(): InputError {
  return new InputError("The client is closed.", "Connect again.");
}

export function malformed(message: string): VeilError {
  return new VeilError("MALFORMED_MESSAGE", message, "Check that the client and the services are current.");
}

export function expectLength(what: string, bytes: Uint8Array, length: number): void {
  if (bytes.length !== length) throw malformed(`${what} should have ${length} bytes, not ${bytes.length}.`);
}
