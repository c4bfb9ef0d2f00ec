import { SPACE } from "./cells.js";
import type { FeatureOf } from "./fields.js";

const ALPHABETS = {
  word: /[\p{L}\p{N}_]+/gu,
  letters: /[A-Za-z]+/g,
  alphanumeric: /[A-Za-z0-9]+/g,
  nonspace: new RegExp(`[^${SPACE}]+`, "gu"),
};

/** JavaScript cannot ask for a combining class, but normalising sorts marks by it: U+0334 has 1, and U+0345 240. */
function combines(mark: string): boolean {
  const probe = `\u0345${mark}\u0334`;
  return probe.normalize("NFD") !== probe;
}

const ACCENTS = {
  compose: (text: string) => text.normalize("NFC"),
  keep: (text: string) => text,
  unicode: (text: string) =>
    text.normalize("NFKD").replace(/\p{M}/gu, (mark) => (combines(mark) ? "" : mark)),
  ascii: (text: string) => text.normalize("NFKD").replace(/\P{ASCII}/gu, ""),
};

/** Gives a message's terms, whether or not they are in the vocabulary. */
export function tokenizer(rule: FeatureOf<"text">): (message: string) => string[] {
  const stopWords = new Set(rule.stop_words);
  return (message) => {
    const text = ACCENTS[rule.accents](rule.lowercase ? message.toLowerCase() : message);
    const runs: string[] = text.match(ALPHABETS[rule.alphabet]) ?? [];
    const words = runs.filter((word) => Array.from(word).length >= rule.min_length && !stopWords.has(word));
    return words.flatMap((_, first) => {
      const length = Math.min(rule.ngrams, words.length - first);
      return Array.from({ length }, (_, more) => words.slice(first, first + more + 1).join(" "));
    });
  };
}
