// Tables whose rows are totals for a period, as billing and monitoring exports are.

import { DAY, HOUR, MINUTE, SECOND } from '../amounts';
import { type Field, type Sample, valuesOf } from './formats/format';
import { fieldsNamed } from './names';
import { type TimeOptions, TimeReader } from './time';
import { holdsTimes, joined } from './time-columns';

export interface Totals {
  /** The number of requests in a row, if the table has it. */
  readonly count: Field | undefined;
  readonly periodMs: number;
}

const REQUESTS =
  /^(num|n|numberof|total|sum)?(model|api|http)?(requests|calls|hits|invocations)(count|total|sum)?$/;
const REQUEST_COUNT = /^(request|call|hit)count(sum)?$/;
/** It could count anything, so it needs other signs of a total. */
const COUNT = /^(doc)?count$/;
/** Beside one of these, a count is a running number, as Traefik's RequestCount is. */
const OF_ONE_REQUEST = /(client|remote)port$|(req|request)id$|^downstreamstatus$/;
const START = /^(period|bucket|window|interval)?(start|from)(time|date)?$|^startingat$/;
const END = /^(period|bucket|window|interval)?(end|to)(time|date)?$|^endingat$/;

const commonDivisor = (a: number, b: number): number => (b === 0 ? a : commonDivisor(b, a % b));

function timesOf(field: Field, rows: readonly unknown[], options: TimeOptions): number[] {
  const reader = new TimeReader({ dateOrder: 'dmy', ...options });
  return rows.map((row) => Number(reader.read(field.read(row))));
}

/** The column that starts each row's period, if all periods are whole minutes on the clock. */
export function findPeriods({ format: { fields }, rows }: Sample, options: TimeOptions) {
  const [start, end] = [START, END].map((name) =>
    fieldsNamed(fields, name).find((field) => holdsTimes(field, rows)),
  );
  if (!start || !end) return undefined;
  const [starts, ends] = [timesOf(start, rows, options), timesOf(end, rows, options)];
  // A period may end in its last second, as 13:00:59 does.
  const lengths = starts
    .map((time, at) => Math.ceil((ends[at] - time) / MINUTE) * MINUTE)
    .filter((ms) => ms >= 0);
  const [periodMs] = lengths;
  const isOnClock = starts.every((time, at) => !(time % MINUTE > 0 || (ends[at] + SECOND) % MINUTE > SECOND));
  // Days and months differ a little in length.
  const isRegular = lengths.every((ms) => Math.abs(ms - periodMs) < 0.11 * periodMs);
  return periodMs > 0 && isOnClock && isRegular ? { start, periodMs } : undefined;
}

export function findTotals(sample: Sample, time: readonly Field[], options: TimeOptions): Totals | undefined {
  const { format, rows } = sample;
  if (format.holds === 'requests') return undefined;
  const periods = findPeriods(sample, options);
  const isOverOne = (value: string) => /^\d/.test(value) && !/^[01]([.,]0{1,2})?$/.test(value);
  const countIn = (...names: RegExp[]) =>
    fieldsNamed(format.fields, ...names).find((field) => valuesOf(field, rows).some(isOverOne));
  if (periods) return { count: countIn(REQUESTS, REQUEST_COUNT, COUNT), periodMs: periods.periodMs };
  if (fieldsNamed(format.fields, OF_ONE_REQUEST).some((field) => rows.some(field.read))) return undefined;

  const times = timesOf(joined(time), rows, options).filter(Number.isFinite);
  const areWhole = (unit: number) => times.every((ms) => ms % unit === 0);
  if (times.length === 0 || !areWhole(SECOND)) return undefined;
  const stepMs = times.reduce((step, ms) => commonDivisor(step, Math.abs(ms - times[0])), 0);
  const count =
    countIn(REQUESTS, REQUEST_COUNT) ?? (stepMs > 0 && areWhole(MINUTE) ? countIn(COUNT) : undefined);
  // Where all rows have one time, how round it is hints at the period.
  return count && { count, periodMs: stepMs || ([DAY, HOUR, MINUTE].find(areWhole) ?? SECOND) };
}
