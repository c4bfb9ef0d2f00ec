import * as z from "zod";

import { VeilError } from "./errors.js";

/** Reads a versioned JSON document. No error quotes the text, which may be secret. */
export function readDocument<Fields>(
  text: string,
  format: string,
  newest: number,
  fields: z.ZodType<Fields>,
  damaged: () => VeilError,
): Fields {
  let json: unknown;
  try {
    json = JSON.parse(text.replace(/^\uFEFF/, ""));
  } catch {
    throw damaged();
  }
  const header = z.object({ format: z.literal(format), version: z.int().min(1) }).safeParse(json);
  if (!header.success) throw damaged();
  if (header.data.version > newest) {
    const message = `This ${format} has version ${header.data.version}, and this client reads up to ${newest}.`;
    throw new VeilError("UNSUPPORTED_VERSION", message, "Upgrade the client.");
  }
  const body = fields.safeParse(json);
  if (!body.success) throw damaged();
  return body.data;
}
