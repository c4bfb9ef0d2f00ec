import { readFile } from "node:fs/promises";

import { z } from "zod";

import { readDocument } from "./document.js";
import { InputError, VeilError } from "./errors.js";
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

/** A model's name and its owner's private key. Printing it shows no secret. */
export class Token {
  private constructor(
    readonly owner: string,
    readonly name: string,
    readonly key: PrivateKey,
  ) {}

  /** Reads the text of a token file, as a secret manager would hold it. */
  static parse(text: string): Token {
    const { owner, name, key, checksum } = readDocument(text, "veilml-token", FIELDS, damaged);
    const parts = [owner, name, key.p, key.q, key.p_order, key.q_order].map((part) => Buffer.from(part));
    if (digest("token", ...parts).toString("hex", 0, 8) !== checksum) throw damaged();
    const factor = (prime: string, order: string) => ({
      prime: BigInt(`0x${prime}`),
      order: BigInt(`0x${order}`),
    });
    try {
      return new Token(owner, name, new PrivateKey(factor(key.p, key.p_order), factor(key.q, key.q_order)));
    } catch (error) {
      throw error instanceof VeilError ? error : damaged();
    }
  }

  static async load(path: string | URL): Promise<Token> {
    const text = await readFile(path, "utf8").catch((error: unknown) => {
      // The path is left out, since it may be a token's text given by mistake.
      const code = (error as NodeJS.ErrnoException).code ?? "unknown";
      throw new InputError(
        `Cannot read the token file (${code}).`,
        "Check the path. For text, use Token.parse.",
      );
    });
    return Token.parse(text);
  }
}
