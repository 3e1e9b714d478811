// The ways in which vendors write a time.

const NUMBER = /^\d+(\.\d+)?$/;
/** As Go prints a duration, such as `12ms` or `6m0s`. */
const DURATION = /^(\d+(\.\d+)?(ns|us|ms|s|m|h|d))+$/;
const DURATION_PART = /([\d.]+)([a-z]+)/g;
const UNIT_MS: Record<string, number> = {
  ns: 1e-6,
  us: 1e-3,
  ms: 1,
  s: 1000,
  m: 60_000,
  h: 3_600_000,
  d: 86_400_000,
};
/** RFC 3339, or an HTTP date. `Date.parse` alone would find a date in almost any text. */
const DATE = /^(\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)|[a-z]+, .+ GMT)$/i;
/** From these on, a number is a time since the epoch, in seconds and in milliseconds. */
const [EPOCH_SECONDS, EPOCH_MS] = [1e9, 1e12];

type Text = string | null | undefined;

export function readAmount(text: Text): number | undefined {
  return text && NUMBER.test(text) && Number(text) <= Number.MAX_SAFE_INTEGER ? Number(text) : undefined;
}

export function readDate(text: Text): number | undefined {
  return (text && DATE.test(text) && Date.parse(text)) || undefined;
}

/** A span is relative to the call. A date is given as the time left at `now`, which is negative once it has passed. */
export interface Moment {
  readonly ms: number;
  readonly isSpan: boolean;
}

/** `now` is the vendor's time. Undefined if the text is malformed. */
export function readMoment(text: Text, now: number): Moment | undefined {
  const number = readAmount(text);
  if (number !== undefined && number < EPOCH_SECONDS) return { ms: number * 1000, isSpan: true };
  if (text && DURATION.test(text)) {
    const parts = Array.from(
      text.matchAll(DURATION_PART),
      ([, count, unit]) => Number(count) * UNIT_MS[unit],
    );
    const ms = parts.reduce((sum, part) => sum + part);
    return ms < EPOCH_MS ? { ms, isSpan: true } : undefined;
  }
  const date = number === undefined ? readDate(text) : number * (number < EPOCH_MS ? 1000 : 1);
  return date === undefined ? undefined : { ms: date - now, isSpan: false };
}
