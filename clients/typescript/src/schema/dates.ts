/** Dates as numbers: days since 1970-01-01 in UTC, with the time of day as a fraction. */

const LONGEST_DATE = 60;
const DAY_MS = 86_400_000;
const MONTH_NAMES = "january february march april may june july august september october november december";
const MONTHS = new Map([["sept", 9]]);
for (const [index, name] of MONTH_NAMES.split(" ").entries())
  MONTHS.set(name, index + 1).set(name.slice(0, 3), index + 1);

const WEEKDAY = "(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?";
const YEAR = String.raw`(?<year>\d{4}|\d\d)`;
const DAY = String.raw`(?<day>\d\d?)(?:st|nd|rd|th)?`;
const CLOCK = String.raw`(?<hour>\d\d?):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:\.\d+)?))? ?(?<half>[ap]m)?`;
const ZONE = String.raw`z|utc|gmt|(?<sign>[+-])(?<zoneHours>\d\d):?(?<zoneMinutes>\d\d)?`;

const withTime = (date: string) => new RegExp(`^${date}(?:(?:t|,? )${CLOCK} ?(?:${ZONE})?)?$`);

const UNAMBIGUOUS = [
  String.raw`(?<year>\d{4})(?<joint>[-/.])(?<month>\d\d?)\k<joint>(?<day>\d\d?)`,
  String.raw`(?<year>\d{4})年(?<month>\d\d?)月(?<day>\d\d?)日`,
  String.raw`(?<day>\d\d?)\. ?(?<month>\d\d?)\. ?${YEAR}`, // wherever dates have points, the day is first
  String.raw`${WEEKDAY}${DAY}[-/ ]?(?<month>[a-z]+)\.?,?[-/ ]?${YEAR}`,
  String.raw`${WEEKDAY}(?<month>[a-z]+)\.?[- ]${DAY},?[- ]${YEAR}`,
].map(withTime);
const EITHER_ORDER = withTime(
  String.raw`(?<day>\d\d?)(?<joint>/|-(?=\d\d?-\d{4}))(?<month>\d\d?)\k<joint>${YEAR}`,
);

type Parts = Partial<Record<string, string>>;

/** Two digits mean 1930 to 2029, as they do to a spreadsheet. */
function fullYear(digits: string): number {
  const year = Number(digits);
  return digits.length === 4 ? year : year + (year < 30 ? 2000 : 1900);
}

/** In milliseconds. A day that the calendar lacks gives NaN. */
function midnight({ year = "", month = "", day = "" }: Parts): number {
  const monthIndex = (MONTHS.get(month) ?? Number(month)) - 1;
  const date = new Date(0);
  date.setUTCFullYear(fullYear(year), monthIndex, Number(day));
  return date.getUTCMonth() === monthIndex && fullYear(year) > 0 ? date.getTime() : NaN;
}

/** In milliseconds, and in UTC where the text names a zone. An hour that the clock lacks gives NaN. */
function timeOfDay({
  hour = "0",
  minute = "0",
  second = "0",
  half,
  sign,
  zoneHours = "0",
  zoneMinutes = "0",
}: Parts): number {
  if (Number(hour) > (half ? 12 : 23)) return NaN;
  const hours = half ? (Number(hour) % 12) + (half === "pm" ? 12 : 0) : Number(hour);
  const zone = (sign === "-" ? -1 : 1) * (60 * Number(zoneHours) + Number(zoneMinutes));
  return 60_000 * (60 * hours + Number(minute) - zone) + 1000 * Number(second);
}

/** Every day number that a tidy text can mean. "05/01/2020" has two meanings, and "2020-02-30" none. */
export function dateReadings(text: string): number[] {
  if (text.length > LONGEST_DATE) return [];
  const lower = text.toLowerCase();
  const either = EITHER_ORDER.exec(lower)?.groups;
  const candidates: Parts[] = either
    ? [either, { ...either, day: either.month, month: either.day }]
    : UNAMBIGUOUS.flatMap<Parts>((pattern) => pattern.exec(lower)?.groups ?? []);
  const days = candidates.map((parts) => (midnight(parts) + timeOfDay(parts)) / DAY_MS);
  return [...new Set(days.filter((day) => !Number.isNaN(day)))];
}
