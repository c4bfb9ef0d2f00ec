/** From a failed call to a VeilError. */
import { Code, ConnectError } from "@connectrpc/connect";

import { errorOf, type Reason, REASONS, VeilError } from "./errors.js";
import { ErrorInfoSchema } from "./gen/google/rpc/error_details_pb.js";

/** What was called, and what to check if it does not answer. */
export interface Peer {
  name: string;
  hint: string;
}

const CONNECTION_FAILURES = [Code.Unavailable, Code.Canceled, Code.Aborted];

/** The error that one of our services stated, if one did. */
function stated(error: ConnectError): VeilError | undefined {
  const info = error.findDetails(ErrorInfoSchema).find(({ domain }) => domain === "veilml");
  if (!info) return undefined;
  const reason = REASONS.find((known) => known === info.reason) ?? "INTERNAL";
  return errorOf({ reason, message: error.rawMessage, hint: info.metadata.hint });
}

/** The cause is dropped, since it can lead to the request and its credential. */
export function translate(error: ConnectError, { name, hint }: Peer): VeilError {
  const known = stated(error);
  if (known) return known;
  if (/certificate/i.test(error.rawMessage)) {
    const advice = "Use the deployment's CA file, and a host name that its certificate lists.";
    return new VeilError("UNREACHABLE", `The certificate of ${name} is not trusted.`, advice);
  }
  switch (error.code) {
    case Code.DeadlineExceeded:
      return new VeilError("TIMED_OUT", `No answer came in time from ${name}.`, "Try again.");
    case Code.ResourceExhausted:
      return /larger than/.test(error.rawMessage)
        ? new VeilError("TOO_LARGE", `A message to or from ${name} is too large.`)
        : new VeilError("BUSY", `There are too many calls to ${name}.`, "Try again shortly.");
    case Code.Unimplemented:
      return new VeilError(
        "UNSUPPORTED_VERSION",
        `This call is unknown to ${name}.`,
        "Check the address, or upgrade.",
      );
    default:
      // A status from the service comes with metadata. Without any, the connection itself failed.
      return CONNECTION_FAILURES.includes(error.code) || !error.metadata.has("grpc-status")
        ? new VeilError("UNREACHABLE", `Cannot reach ${name}.`, hint)
        : new VeilError(
            "INTERNAL",
            `A call to ${name} failed with ${Code[error.code]}.`,
            "Its log says more.",
          );
  }
}

/** Whether a call failed for this reason, before or after its error was translated. */
export function hasReason(error: unknown, reason: Reason): boolean {
  const translated = error instanceof ConnectError ? translate(error, { name: "", hint: "" }) : error;
  return translated instanceof VeilError && translated.reason === reason;
}
