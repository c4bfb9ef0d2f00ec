/** A schema is sealed under a key that only the token gives, so that the cloud cannot read it. */
import { hmac } from "@noble/hashes/hmac.js";
import { sha256 } from "@noble/hashes/sha2.js";
import { concatBytes, utf8ToBytes } from "@noble/hashes/utils.js";

import { malformed, VeilError } from "../errors.js";
import type { Token } from "../token.js";
import type { Shape } from "./shape.js";
import { ZERO_NONCE } from "./primitives.js";
import { bigEndian64, digest } from "./symmetric.js";

const SEALED = 0x01;
/** The "{" of a schema that veilml 0.1.0 published. */
const BARE_JSON = 0x7b;
const HEADER_BYTES = 1 + 24;

/** Ties the schema to its model, so that the cloud cannot pass off another version's. */
function associatedData({ owner, name }: Token, version: number, shape: Shape): Uint8Array {
  const values = [version, shape.classes, shape.width, shape.choices.length].concat(
    shape.choices,
    shape.numbers,
  );
  const outline = new Uint8Array(8 * values.length);
  for (const [at, value] of values.entries()) outline.set(bigEndian64(value), 8 * at);
  return digest("schema", utf8ToBytes(owner), utf8ToBytes(name), outline);
}

/** The schema's JSON. */
export async function openSchema(
  token: Token,
  version: number,
  shape: Shape,
  stored: Uint8Array,
): Promise<string> {
  if (stored[0] === BARE_JSON) return new TextDecoder().decode(stored);
  if (stored[0] !== SEALED)
    throw new VeilError(
      "UNSUPPORTED_VERSION",
      "The model's schema has an unknown form.",
      "Upgrade the client.",
    );
  const header = stored.subarray(0, HEADER_BYTES);
  const keyBytes = hmac(sha256, token.schemaSecret(), concatBytes(utf8ToBytes("veilml/v1/seal"), header));
  const key = await crypto.subtle.importKey("raw", keyBytes, "AES-GCM", false, ["decrypt"]);
  const additionalData = Uint8Array.from(associatedData(token, version, shape));
  const json = await crypto.subtle
    .decrypt({ name: "AES-GCM", iv: ZERO_NONCE, additionalData }, key, stored.slice(HEADER_BYTES))
    .catch(() => {
      throw malformed("The model's schema does not open with its token.");
    });
  return new TextDecoder().decode(json).trimEnd();
}
