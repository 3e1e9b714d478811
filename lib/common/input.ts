// Checks of single values, shared by every place that takes settings.

import { invalid, misuse } from './errors';

export const MAX_UNITS = 1e12;
export const MAX_SECONDS = 366 * 24 * 3600;
const NUMERIC = /^\s*(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?\s*$/i;

export type Fields = Readonly<Record<string, unknown>>;

export function toNumber(value: unknown): number {
  if (typeof value === 'number') return value;
  return typeof value === 'string' && NUMERIC.test(value) ? Number(value) : Number.NaN;
}

export function wholeNumber(argument: string, value: unknown, min: number, max: number): number {
  const number = toNumber(value);
  // Adding 0 turns -0 into 0.
  if (Number.isInteger(number) && number >= min && number <= max) return number + 0;
  const largest = max === MAX_UNITS ? '10^12' : max;
  throw invalid(argument, value, `a whole number from ${min} to ${largest}`);
}

export function units(argument: string, value: unknown): number {
  return wholeNumber(argument, value, 0, MAX_UNITS);
}

export const isInfinite = (value: unknown) => value === Number.POSITIVE_INFINITY || value === 'Infinity';

export function limitOf(argument: string, value: unknown): number {
  return isInfinite(value) ? MAX_UNITS : units(argument, value);
}

/** One limit for each of `count` windows. */
export function readLimits(limit: unknown, count: number): number[] {
  if (!Array.isArray(limit) && count === 1) return [limitOf('limit', limit)];
  if (!Array.isArray(limit) || limit.length !== count) {
    throw invalid('limit', limit, `an array of ${count}, with one limit per window`);
  }
  return Array.from(limit, (one, index) => limitOf(`limit[${index}]`, one));
}

/** A whole number from 1 to `max`, or `Infinity`, which is also the default. */
export function optionalBound(argument: string, value: unknown, max: number): number {
  if (value === undefined || isInfinite(value)) return Number.POSITIVE_INFINITY;
  return wholeNumber(argument, value, 1, max);
}

export function share(argument: string, value: unknown): number {
  const number = toNumber(value);
  if (number > 0 && number <= 1) return number;
  throw invalid(argument, value, 'a number above 0 and at most 1');
}

/** Seconds as whole milliseconds, never shorter than asked. */
export function duration(argument: string, value: unknown): number {
  const seconds = toNumber(value);
  // 1.1 * 1000 is a little over 1100, which must not round up.
  if (seconds >= 0.001 && seconds <= MAX_SECONDS) return Math.ceil(seconds * 1000 - 1e-4);
  throw invalid(argument, value, `a number of seconds from 0.001 to ${MAX_SECONDS} (366 days)`);
}

export function optionalDuration(argument: string, value: unknown): number {
  return value === undefined || toNumber(value) === 0 ? 0 : duration(argument, value);
}

/** One of `choices`; the first is the default. */
export function choice<const T>(argument: string, value: unknown, choices: readonly [T, ...T[]]): T {
  if (value === undefined) return choices[0];
  if (choices.includes(value as T)) return value as T;
  const shown = choices.map((one) => (typeof one === 'string' ? `'${one}'` : one));
  throw invalid(argument, value, `one of ${shown.join(', ')}`);
}

export function optionalName(argument: string, value: unknown): string | undefined {
  if (value === undefined || (typeof value === 'string' && value !== '')) return value;
  throw invalid(argument, value, 'a string that is not empty');
}

export function optionalFunction<T>(argument: string, value: T): T {
  if (value === undefined || typeof value === 'function') return value;
  throw invalid(argument, value, 'a function');
}

/** Checks that an object has only `known` fields. `undefined` counts as an empty object. */
export function fields(argument: string, value: unknown, known: readonly string[]): Fields {
  if (value === undefined) return {};
  if (typeof value !== 'object' || value === null || Array.isArray(value)) {
    throw invalid(argument, value, `an object with any of ${known.join(', ')}`);
  }
  for (const field in value) {
    if (!known.includes(field)) {
      throw misuse(`unknown option '${field}' in ${argument}; accepted are ${known.join(', ')}`);
    }
  }
  return value as Fields;
}

/** The fields that are set, so that spreading them overrides nothing with `undefined`. */
export function defined(given: object): Fields {
  return Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined));
}
