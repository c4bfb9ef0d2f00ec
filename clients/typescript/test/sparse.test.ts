import assert from "node:assert/strict";
import { test } from "node:test";

import { addProduct, balancedDigits, DEGREE, Transform } from "../src/protocol/polynomials.js";
import { planRoutes } from "../src/protocol/routes.js";
import { digest, keyStream } from "../src/protocol/symmetric.js";

async function seededLimbs(name: string): Promise<Uint16Array> {
  return new Uint16Array((await keyStream(digest(name), 2 * DEGREE)).buffer);
}

void test("at the greatest length that a row may have, the FFT's error leaves 12 deviations of room", async () => {
  const transform = new Transform();
  const [digits] = balancedDigits(await seededLimbs("digits"));
  const signs = Array.from(await seededLimbs("signs"), (limb) => (limb & 1 ? 1 : -1));
  const rows = {
    spread: Float64Array.from(signs, (sign) => sign * (2 ** 25 - 1)),
    constant: new Float64Array(DEGREE).fill(2 ** 25 - 1),
    single: Float64Array.from(signs, (_, at) => (at === 1234 ? 2 ** 31 - 1 : 0)),
  };
  for (const [name, multiplier] of Object.entries(rows)) {
    const spectrum = new Float64Array(DEGREE);
    addProduct(spectrum, transform.forward(digits), transform.forward(multiplier));
    const errors = transform.inverse(spectrum).map((value, power) => {
      let exact = 0;
      for (let i = 0; i < DEGREE; i++)
        exact += (i > power ? -1 : 1) * digits[i] * multiplier[(power - i) & (DEGREE - 1)];
      return value - exact;
    });
    const deviation = Math.hypot(...errors) / Math.sqrt(DEGREE);
    assert.ok(12 * deviation < 0.5, `${name}: ${deviation}`);
  }
});

void test("long rows take the sparse route, and short ones the lookups", () => {
  const routes = (classes: number, width: number, count: number, bits: number) =>
    planRoutes({ classes, width, choices: [], numbers: new Array<number>(count).fill(bits), maxLength: 4096 })
      .routes;
  assert.equal(routes(3, 48, 12, 32).sparse, undefined);
  assert.equal(routes(1, 32, 5000, 8).sparse, undefined);
  assert.ok(routes(2, 32, 5000, 8).sparse);
  assert.deepEqual([routes(2, 32, 400_000, 8).lookupRows, routes(2, 32, 400_000, 8).sparse?.rows], [0, 10]);
  assert.throws(() => routes(2, 128, 400_000, 8), { reason: "TOO_LARGE" });
});
