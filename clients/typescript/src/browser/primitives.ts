import { ecb } from "@noble/ciphers/aes.js";

import { pkcs8, type Primitives, ZERO_NONCE } from "../protocol/primitives.js";

const NO_PLAINTEXT = new Uint8Array();

/** Web Crypto's types rule out shared memory, which no array here is in. */
const unshared = (bytes: Uint8Array) => bytes as Uint8Array<ArrayBuffer>;

export const primitives: Primitives = {
  // Web Crypto has no way to encrypt independent blocks in one call.
  aes: (key) => (blocks) => ecb(key, { disablePadding: true }).encrypt(blocks),

  async gmac(key, messages) {
    const secret = await crypto.subtle.importKey("raw", unshared(key), "AES-GCM", false, ["encrypt"]);
    const tags = messages.map((message) => {
      const parameters = { name: "AES-GCM", iv: ZERO_NONCE, additionalData: unshared(message) };
      return crypto.subtle.encrypt(parameters, secret, NO_PLAINTEXT);
    });
    return (await Promise.all(tags)).map((tag) => new Uint8Array(tag));
  },

  async x25519(secret) {
    const privateKey = await crypto.subtle.importKey("pkcs8", pkcs8(secret), "X25519", false, ["deriveBits"]);
    return async (point) => {
      const publicKey = await crypto.subtle.importKey("raw", unshared(point), "X25519", false, []);
      return new Uint8Array(
        await crypto.subtle.deriveBits({ name: "X25519", public: publicKey }, privateKey, 256),
      );
    };
  },

  // The worker's thread has nothing to draw, so it need not stop.
  pause: () => Promise.resolve(),
};
