/** From a failed call to a VeilError. */
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { Code, ConnectError } from "@connectrpc/connect";

import { InputError, REASONS, VeilError } from "./errors.js";

/** The length-delimited fields of a message that have this number. ErrorInfo has no other kind. */
function fields(message: Uint8Array, wanted: number): Buffer[] {
  const [reader, found] = [new BinaryReader(message), [] as Buffer[]];
  while (reader.pos < reader.len) {
    const [number, type] = reader.tag();
    if (number === wanted && type === WireType.LengthDelimited) found.push(Buffer.from(reader.bytes()));
    else reader.skip(type, number);
  }
  return found;
}

function text(message: Uint8Array, number: number): string {
  return fields(message, number).at(-1)?.toString() ?? "";
}

/** The error that a google.rpc.ErrorInfo states: its reason is field 1, its domain 2 and its metadata 3. */
function stated(error: ConnectError): VeilError | undefined {
  for (const detail of error.details) {
    if (!("type" in detail) || detail.type !== "google.rpc.ErrorInfo" || text(detail.value, 2) !== "veilml")
      continue;
    const reason = REASONS.find((known) => known === text(detail.value, 1)) ?? "INTERNAL";
    const hint = fields(detail.value, 3)
      .flatMap((entry) => (text(entry, 1) === "hint" ? text(entry, 2) : []))
      .at(0);
    return reason === "BAD_INPUT"
      ? new InputError(error.rawMessage, hint)
      : new VeilError(reason, error.rawMessage, hint);
  }
  return undefined;
}

function unreachable(service: string): VeilError {
  return new VeilError(
    "UNREACHABLE",
    `Cannot reach ${service}.`,
    "Check the address, or run `veilml doctor`.",
  );
}

/** The cause is dropped, since it can lead to the request and its credential. */
export function translate(error: ConnectError, service: string): VeilError {
  const known = stated(error);
  if (known) return known;
  if (/certificate/i.test(error.rawMessage)) {
    const hint = "Use the deployment's CA file, and a host name that its certificate lists.";
    return new VeilError("UNREACHABLE", `The certificate of ${service} is not trusted.`, hint);
  }
  switch (error.code) {
    case Code.DeadlineExceeded:
      return new VeilError("TIMED_OUT", `No answer came in time from ${service}.`, "Try again.");
    case Code.ResourceExhausted:
      return /larger than/.test(error.rawMessage)
        ? new VeilError("TOO_LARGE", `A message to or from ${service} is too large.`)
        : new VeilError("BUSY", `There are too many calls to ${service}.`, "Try again shortly.");
    case Code.Unimplemented:
      return new VeilError(
        "UNSUPPORTED_VERSION",
        `This call is unknown to ${service}.`,
        "Check the address, or upgrade.",
      );
    default:
      // A status from the service comes with metadata. Without any, the connection itself failed.
      return [Code.Unavailable, Code.Canceled, Code.Aborted].includes(error.code) ||
        !error.metadata.has("grpc-status")
        ? unreachable(service)
        : new VeilError(
            "INTERNAL",
            `A call to ${service} failed with ${Code[error.code]}.`,
            "Its log says more.",
          );
  }
}
