/** Messages into terms, by a fixed family of rules that each take linear time. */
import { SPACE } from "./cells.js";
import type { MessageFields } from "./fields.js";

const ALPHABETS = {
  word: /[\p{L}\p{N}_]+/gu,
  letters: /[A-Za-z]+/g,
  alphanumeric: /[A-Za-z0-9]+/g,
  nonspace: new RegExp(`[^${SPACE}]+`, "gu"),
};
const SEVERAL_SPACES = new RegExp(`[${SPACE}]{2,}`, "gu");

/** A letter of a script that puts no spaces between its words, and a letter or digit of any other. */
const UNSPACED_SCRIPTS = ["Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar"];
const UNSPACED = String.raw`(?=\p{L})[\u30fc${UNSPACED_SCRIPTS.map((script) => String.raw`\p{Script=${script}}`).join("")}]`;
const SPACED = String.raw`(?!${UNSPACED})[\p{L}\p{N}_]`;
const UNSPACED_CHARACTER = new RegExp(String.raw`${UNSPACED}\p{M}*`, "gu");
const RUN_OR_WORD = new RegExp(
  String.raw`(?<run>(?:${UNSPACED_CHARACTER.source})+)|${SPACED}(?:${SPACED}|\p{M}|\u200c|\u200d)*`,
  "gu",
);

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

/** Every run of consecutive items that has one of the sizes. */
function ngramsOf(items: string[], sizes: number[], joint: string): string[] {
  const runs: string[] = [];
  for (const size of sizes) {
    for (let first = 0; first + size <= items.length; first++)
      runs.push(items.slice(first, first + size).join(joint));
  }
  return runs;
}

function wordsOf(text: string, { alphabet, min_length: minLength }: MessageFields): string[] {
  const isLongEnough = (word: string) => Array.from(word).length >= minLength;
  if (alphabet !== "script") return text.match(ALPHABETS[alphabet])?.filter(isLongEnough) ?? [];
  return [...text.matchAll(RUN_OR_WORD)].flatMap(({ 0: match, groups }) =>
    // Without a dictionary, characters and their pairs stand in for words.
    groups?.run ? ngramsOf(match.match(UNSPACED_CHARACTER) ?? [], [1, 2], "") : [match].filter(isLongEnough),
  );
}

/** Gives a message's terms, whether or not the model knows them. */
export function tokenizer(rule: MessageFields): (message: string) => string[] {
  const { analyzer = "word", min_ngrams: least = 1, ngrams: most } = rule;
  const sizes = Array.from({ length: most - least + 1 }, (_, more) => least + more);
  const stopWords = new Set(rule.stop_words);
  const characterRuns = (text: string) => ngramsOf(Array.from(text), sizes, "");
  const cut = {
    word: (text: string) =>
      ngramsOf(
        wordsOf(text, rule).filter((word) => !stopWords.has(word)),
        sizes,
        " ",
      ),
    char: (text: string) => characterRuns(text.replace(SEVERAL_SPACES, " ")),
    char_wb: (text: string) =>
      (text.match(ALPHABETS.nonspace) ?? []).flatMap((piece) => {
        const runs = characterRuns(` ${piece} `);
        return runs.length ? runs : [` ${piece} `];
      }),
  }[analyzer];
  return (message) => cut(ACCENTS[rule.accents](rule.lowercase ? message.toLowerCase() : message));
}
