// Counts and spans of time as people type them.

import { InvalidArgumentError } from 'commander';
import { MAX_UNITS } from '../common/input';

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

/** Patterns, for a text that has several. */
export const COUNT = /([1-9]\d{0,2}(?:[,_]\d{3})+|\d+(?:\.\d+)?) *([kmb])?/i;
export const SPAN = /(\d*\.?\d+)? *([a-z]*)/i;

export const isCount = (text: string) => new RegExp(`^${COUNT.source}$`, 'i').test(text.trim());

/** Of the two groups of `COUNT`. */
export function countOf(digits: string, scale: string | undefined): number {
  const count = Number(`${digits.replace(/[,_]/g, '')}e${(scale && EXPONENTS[scale.toLowerCase()]) ?? 0}`);
  if (!Number.isInteger(count) || count > MAX_UNITS || (!scale && digits.includes('.'))) {
    throw new InvalidArgumentError('The count must be a whole number up to 10^12, such as 1500 or 1.5k.');
  }
  return count;
}

/** Of the two groups of `SPAN`, in milliseconds. `what` names it in a message. */
export function spanOf(what: string, length: string | undefined, unit: string): number {
  // A capital M is a month to some.
  const unitMs = unit === 'M' ? undefined : UNITS.find(([names]) => names.test(unit))?.[1];
  if (!unitMs)
    throw new InvalidArgumentError(`A ${what} is in ms, s, min, h, d or w. For a month, write 30d.`);
  const ms = Number((Number(length ?? 1) * unitMs).toFixed(3));
  if (ms < 1 || ms > 366 * DAY) throw new InvalidArgumentError(`The ${what} must be from 1 ms to 366 days.`);
  return Math.ceil(ms);
}

export function readCount(text: string): number {
  if (!isCount(text)) throw new InvalidArgumentError('Write a count, such as 50 or 1.5k.');
  const [, digits, scale] = COUNT.exec(text) as RegExpExecArray;
  return countOf(digits, scale);
}

export function readDuration(text: string): number {
  const [, length, unit] = new RegExp(`^${SPAN.source}$`, 'i').exec(text.trim()) ?? [];
  if (length === undefined) throw new InvalidArgumentError('Write a duration, such as 90min or 7d.');
  return spanOf('duration', length, unit);
}
