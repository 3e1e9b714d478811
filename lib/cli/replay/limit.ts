// A limit as people type it.

import { InvalidArgumentError } from 'commander';
import { MAX_UNITS } from '../../common/input';
import { MAX_WINDOWS } from '../../limiter/settings';

export interface Limit {
  readonly limit: number;
  readonly ms: number;
  /** Makes it a token bucket. */
  readonly burst?: number | undefined;
}

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const UNITS: readonly [RegExp, number][] = [
  [/^(ms|msecs?|milliseconds?)$/i, 1],
  [/^(|s|secs?|seconds?)$/i, SECOND],
  [/^(m|mins?|minutes?)$/i, MINUTE],
  [/^(h|hrs?|hours?)$/i, HOUR],
  [/^(d|days?)$/i, DAY],
  [/^(w|weeks?)$/i, 7 * DAY],
];
const EXPONENTS: Partial<Record<string, number>> = { k: 3, m: 6, b: 9 };
const LIMIT =
  /^([1-9]\d{0,2}(?:[,_]\d{3})+|\d+(?:\.\d+)?) *([kmb])? *(?:r|reqs?|requests?|tokens?)? *(?:\/|per) *(\d*\.?\d+)? *([a-z]*)$/i;

function readLimit(text: string): Limit {
  const [, count, scale, length, unit] = LIMIT.exec(text.trim()) ?? [];
  if (count === undefined || !(length || unit)) {
    throw new InvalidArgumentError('Write a count and a window, such as 100/60, 100/min or 300k/1h.');
  }
  // A capital M is a month to some.
  const unitMs = unit === 'M' ? undefined : UNITS.find(([names]) => names.test(unit))?.[1];
  if (!unitMs)
    throw new InvalidArgumentError('A window is in ms, s, min, h, d or w. For a month, write 30d.');

  const limit = Number(`${count.replace(/[,_]/g, '')}e${EXPONENTS[scale?.toLowerCase()] ?? 0}`);
  if (!Number.isInteger(limit) || limit > MAX_UNITS || (!scale && count.includes('.'))) {
    throw new InvalidArgumentError('The count must be a whole number up to 10^12, such as 1500 or 1.5k.');
  }
  const ms = Number((Number(length ?? 1) * unitMs).toFixed(3));
  if (ms < 1 || ms > 366 * DAY) throw new InvalidArgumentError('The window must be from 1 ms to 366 days.');
  return { limit, ms: Math.ceil(ms) };
}

export function readBurst(text: string): number {
  if (!LIMIT.test(`${text.trim()}/s`)) throw new InvalidArgumentError('Write a count, such as 50 or 1.5k.');
  return readLimit(`${text.trim()}/s`).limit;
}

export function addLimit(text: string, earlier: Limit[] = []): Limit[] {
  if (earlier.length === MAX_WINDOWS)
    throw new InvalidArgumentError(`A policy has up to ${MAX_WINDOWS} windows.`);
  return [...earlier, readLimit(text)];
}
