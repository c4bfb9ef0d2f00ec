/** The script of the worker that runs a page's engines. It makes no network call. */
import { createBirpc } from "birpc";

import { type Engine, LocalEngine } from "../engine.js";
import { VeilError } from "../errors.js";
import { Token } from "../token.js";
import { primitives } from "./primitives.js";
import { channelOver, type WorkerCalls } from "./worker-calls.js";

const engines = new Map<number, Engine>();

const calls: WorkerCalls = {
  create(number, token) {
    engines.set(number, new LocalEngine(primitives, Token.parse(token)));
  },

  async run(number, step, operands) {
    const engine = engines.get(number) as Record<keyof Engine, (...operands: unknown[]) => Promise<unknown>>;
    try {
      return { result: await engine[step](...operands) };
    } catch (error) {
      if (!(error instanceof VeilError)) throw error;
      return { refusal: { reason: error.reason, message: error.message, hint: error.hint } };
    }
  },

  release(number) {
    engines.delete(number);
  },
};

createBirpc(calls, channelOver(self));
