import { bytesToHex, utf8ToBytes } from "@noble/hashes/utils.js";
import * as z from "zod";

import { readDocument } from "./document.js";
import { VeilError } from "./errors.js";
import { PrivateKey } from "./protocol/paillier.js";
import { digest } from "./protocol/symmetric.js";

const hex = z.string().regex(/^[1-9a-f][0-9a-f]{0,2047}$/);
const FIELDS = z.object({
  owner: z.string(),
  name: z.string(),
  key: z.object({ p: hex, q: hex, p_order: hex, q_order: hex }),
  checksum: z.string(),
});

function damaged(): VeilError {
  const hint = "Ask the owner for a new copy of the token.";
  return new VeilError("DAMAGED_TOKEN", "The token is damaged, or is not a veilml token.", hint);
}

function privateKey(key: z.infer<typeof FIELDS>["key"]): PrivateKey {
  const factor = (prime: string, order: string) => ({
    prime: BigInt(`0x${prime}`),
    order: BigInt(`0x${order}`),
  });
  try {
    return new PrivateKey(factor(key.p, key.p_order), factor(key.q, key.q_order));
  } catch (error) {
    throw error instanceof VeilError ? error : damaged();
  }
}

/** A model's name and its owner's private key. Printing it shows no secret. */
export class Token {
  readonly owner: string;
  readonly name: string;
  readonly key: PrivateKey;
  readonly #text: string;
  readonly #schemaSecret: Uint8Array;

  private constructor(text: string) {
    const { owner, name, key, checksum } = readDocument(text, "veilml-token", 1, FIELDS, damaged);
    const parts = [owner, name, key.p, key.q, key.p_order, key.q_order].map((part) => utf8ToBytes(part));
    if (bytesToHex(digest("token", ...parts).subarray(0, 8)) !== checksum) throw damaged();
    this.owner = owner;
    this.name = name;
    this.key = privateKey(key);
    this.#text = text;
    this.#schemaSecret = digest("schema-key", utf8ToBytes(key.p), utf8ToBytes(key.q));
  }

  /** Reads the text of a token file, as a secret manager would hold it. */
  static parse(text: string): Token {
    return new Token(text);
  }

  /** The text that `parse` reads. It holds the private key. */
  exportSecret(): string {
    return this.#text;
  }

  /** What the keys of the model's schemas derive from. */
  schemaSecret(): Uint8Array {
    return this.#schemaSecret;
  }
}
