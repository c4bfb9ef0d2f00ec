/** Numbers as people write them: with grouped thousands, a decimal comma, a currency or a percent sign. */

const LONGEST_NUMBER = 400;
const SIGNS = String.raw`$£¤¥\u20a0-\u20c0\u0e3f\uffe5`;
const CODES = "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|BRL|MXN|ZAR";
const UNIT_BEFORE = `[A-Z]{0,2}[${SIGNS}] ?|(?:${CODES}) `;
const UNIT_AFTER = ` ?[${SIGNS}%円元]| (?:${CODES}|kr|zł)`;
const AMOUNT = new RegExp(
  String.raw`^(?<outer>[-+(]?)(?<before>${UNIT_BEFORE})?(?<inner>[-+(]?)(?<digits>[\d.,](?:[\d.,' ]*\d)?)` +
    String.raw`(?<closed>\)?)(?<after>${UNIT_AFTER})?(?<closedLast>\)?)$`,
);
/** Accountants put a negative amount in brackets. */
const SIGN_OF = new Map(Object.entries({ "": "", "+": "", "-": "-", "()": "-" }));
const POINT_CURRENCIES = new Set(["$", "US$", "£", "¥", "\uffe5", "₹"]);

type DecimalMark = "." | ",";

interface Amount {
  /** With its sign, and the marks that it was written with. */
  number: string;
  /** The currency or percent sign before or after the number, or "". */
  before: string;
  after: string;
}

function patternFor(mark: DecimalMark): RegExp {
  const thousands = String.raw`[1-9]\d{0,2}(?:[${mark === "." ? "," : "."} ']\d{3})+`;
  const lakhs = mark === "." ? String.raw`|[1-9]\d?(?:,\d\d)+,\d{3}` : "";
  const digits = String.raw`(?:\d+|${thousands}${lakhs})(?:[${mark}]\d*)?|[${mark}]\d+`;
  return new RegExp(String.raw`^[+-]?(?:${digits})(?:[eE][+-]?\d+)?$`);
}

const PATTERNS = { ".": patternFor("."), ",": patternFor(",") };

/** Text that has no unit or brackets is given back whole, as the number. */
function split(text: string): Amount {
  const whole = { number: text, before: "", after: "" };
  const parts: Partial<Record<string, string>> | undefined = AMOUNT.exec(text)?.groups;
  if (!parts) return whole;
  const { outer, inner, closed, closedLast, digits = "", before = "", after = "" } = parts;
  const sign = SIGN_OF.get([outer, inner, closed, closedLast].join(""));
  if (sign === undefined || (before && after)) return whole;
  return { number: sign + digits, before: before.trim(), after: after.trim() };
}

function valueUnder(mark: DecimalMark, { number, after }: Amount): number | undefined {
  if (!PATTERNS[mark].test(number)) return undefined;
  const plain = mark === "." ? number.replace(/[, ']/g, "") : number.replace(/[. ']/g, "").replace(",", ".");
  // Dividing by 100 would round twice, so that 1.1% and 0.011 differ.
  return Number(after === "%" ? `${plain}e-2` : plain);
}

/** $1,200 is over a thousand wherever it is written so, but 1.200 € can be either. */
function usuallyHasPoint({ number, before, after }: Amount): boolean {
  if (POINT_CURRENCIES.has(before)) return PATTERNS["."].test(number);
  return !before && ["", "%"].includes(after) && !number.includes(",");
}

/** Every number that a tidy text can mean. "1,200" has two meanings, and "5 kg" none. */
export function numberReadings(text: string): number[] {
  if (text.length > LONGEST_NUMBER) return [];
  const amount = split(text.replaceAll("\u2212", "-").replaceAll("\u2019", "'"));
  const marks: DecimalMark[] = usuallyHasPoint(amount) ? ["."] : [".", ","];
  return [...new Set(marks.flatMap((mark) => valueUnder(mark, amount) ?? []))];
}
