/** The reasons that a classifying client can meet. Match on these, never on an error's text. */
export const REASONS = [
  "BAD_INPUT",
  "BUDGET_SPENT",
  "BUSY",
  "CIPHERTEXT_OUT_OF_RANGE",
  "DAMAGED_TOKEN",
  "FORBIDDEN",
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
  "STORAGE_FULL",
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

  constructor(
    readonly reason: Reason,
    message: string,
    readonly hint = "",
  ) {
    super(message);
  }
}

/** A bad argument, file or row. */
export class InputError extends VeilError {
  override name = "InputError";

  constructor(message: string, hint = "") {
    super("BAD_INPUT", message, hint);
  }
}

export function malformed(message: string): VeilError {
  return new VeilError("MALFORMED_MESSAGE", message, "Check that the client and the services are current.");
}

export function expectLength(what: string, bytes: Uint8Array, length: number): void {
  if (bytes.length !== length) throw malformed(`${what} should have ${length} bytes, not ${bytes.length}.`);
}
