import {
  createCipheriv,
  createPrivateKey,
  createPublicKey,
  createSecretKey,
  diffieHellman,
} from "node:crypto";
import { setImmediate } from "node:timers/promises";

import { pkcs8, type Primitives, ZERO_NONCE } from "../protocol/primitives.js";

export const primitives: Primitives = {
  aes(key) {
    const cipher = createCipheriv("aes-128-ecb", key, null).setAutoPadding(false);
    return (blocks) => cipher.update(blocks);
  },

  gmac(key, messages) {
    const secret = createSecretKey(key);
    const tags = messages.map((message) => {
      const cipher = createCipheriv("aes-128-gcm", secret, ZERO_NONCE).setAAD(message);
      cipher.final();
      return cipher.getAuthTag();
    });
    return Promise.resolve(tags);
  },

  x25519(secret) {
    const privateKey = createPrivateKey({ key: Buffer.from(pkcs8(secret)), format: "der", type: "pkcs8" });
    return Promise.resolve((point) => {
      const x = Buffer.from(point).toString("base64url");
      const publicKey = createPublicKey({ key: { kty: "OKP", crv: "X25519", x }, format: "jwk" });
      return diffieHellman({ privateKey, publicKey });
    });
  },

  pause: () => setImmediate(),
};
