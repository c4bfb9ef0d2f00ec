import { concatBytes, hexToBytes } from "@noble/hashes/utils.js";

/** The cryptography that each platform does best in its own way. */
export interface Primitives {
  /** AES-128 under `key`, on each 16-byte block. The result is a new array. */
  aes(key: Uint8Array): (blocks: Uint8Array) => Uint8Array;
  /** Each message's AES-GCM tag under `key`, as associated data, with no plaintext and a zero nonce. */
  gmac(key: Uint8Array, messages: Uint8Array[]): Promise<Uint8Array[]>;
  /** X25519 under `secret`. The function fails if the shared secret is zero. */
  x25519(secret: Uint8Array): Promise<(point: Uint8Array) => Uint8Array | Promise<Uint8Array>>;
  /** Lets the thread's other work run, in the middle of a long computation. */
  pause(): Promise<void>;
}

export const ZERO_NONCE = new Uint8Array(12);

/** An X25519 secret in the one form that every platform imports without its public key. */
export function pkcs8(secret: Uint8Array): Uint8Array<ArrayBuffer> {
  return concatBytes(hexToBytes("302e020100300506032b656e04220420"), secret);
}
