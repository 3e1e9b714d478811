// A charge as text, for another process to settle. Its checksum finds damage, but does not stop forgery.

import { misuse } from '../common/errors';
import type { Admission } from './admission';
import type { Calendar } from './calendar';

const VERSION = 'r1';
const MIN_LIFE_MS = 3_600_000;
const [CHECK_LENGTH, OWNER_LENGTH] = [8, 8];

export interface Receipt {
  /** Digests of the limiter's keyspace, and of the memory that made a degraded decision. */
  readonly owner: string;
  readonly fallback: string;
  /** Lets any process write a budget's degraded charge to Redis. */
  readonly admission: Omit<Admission, 'isLocal'> | undefined;
  /** Empty for a charge that was settled before its receipt was made. */
  readonly token: string;
  readonly generation: number;
  readonly hitTime: number;
  readonly units: number;
  /** The rule's, if the call had others than its limiter. */
  readonly parameters: readonly number[] | undefined;
  /** A quota's. */
  readonly calendar: Pick<Calendar, 'timeZone' | 'anchor'> | undefined;
  readonly id: string;
}

export type Hash = (text: string) => string;

export const receiptLifeMs = (longestMs: number) => Math.max(MIN_LIFE_MS, longestMs);

export const digestOf = (hash: Hash, name: string) => hash(name).slice(0, OWNER_LENGTH);

export function newToken(): string {
  return Array.from(crypto.getRandomValues(new Uint32Array(3)), (number) => number.toString(36)).join('-');
}

const writeNumbers = (numbers: readonly number[]) => numbers.map((number) => number.toString(36)).join('~');
const readNumber = (text: string) => Number.parseInt(text, 36);

function writeAdmission({ at, hit }: NonNullable<Receipt['admission']>): string {
  return `${hit.token}~${writeNumbers([hit.units, hit.at, at])}`;
}

function readAdmission([token, ...numbers]: string[]): Receipt['admission'] {
  const [units, hitAt, at] = numbers.map(readNumber);
  return token === undefined ? undefined : { at, hit: { token, units, at: hitAt, isFixed: true } };
}

function writeCalendar({ timeZone, anchor }: NonNullable<Receipt['calendar']>): string {
  return `${encodeURIComponent(timeZone)}${anchor === undefined ? '' : `~${writeNumbers([anchor])}`}`;
}

function readCalendar([timeZone, anchor]: string[]): Receipt['calendar'] {
  if (timeZone === undefined) return undefined;
  return { timeZone: decodeURIComponent(timeZone), anchor: anchor ? readNumber(anchor) : undefined };
}

export function writeReceipt(
  hash: Hash,
  { owner, fallback, admission, token, generation, hitTime, units, parameters = [], calendar, id }: Receipt,
): string {
  // JSON escapes a lone surrogate, which no URI component can hold.
  const text = [
    VERSION,
    owner,
    admission ? `${fallback}~${writeAdmission(admission)}` : fallback,
    token,
    writeNumbers([generation]),
    calendar ? `${writeNumbers([hitTime])}~${writeCalendar(calendar)}` : writeNumbers([hitTime]),
    writeNumbers([units, ...parameters]),
    encodeURIComponent(JSON.stringify(id).slice(1, -1)),
  ].join('.');
  return `${text}.${hash(text).slice(0, CHECK_LENGTH)}`;
}

export function readReceipt(hash: Hash, given: string): Receipt {
  const [version, owner, degraded, token, generation, when, amounts, ...rest] = given.split('.');
  const check = rest.pop();
  if (version !== VERSION || check !== hash(given.slice(0, -CHECK_LENGTH - 1)).slice(0, CHECK_LENGTH)) {
    throw misuse('the receipt is damaged, or is no receipt; pass the whole text that receipt() gave');
  }
  const [fallback, ...admission] = degraded.split('~');
  const [hitTime, ...calendar] = when.split('~');
  const [units, ...parameters] = amounts.split('~').map(readNumber);
  return {
    owner,
    fallback,
    admission: readAdmission(admission),
    token,
    generation: readNumber(generation),
    hitTime: readNumber(hitTime),
    units,
    parameters: parameters.length > 0 ? parameters : undefined,
    calendar: readCalendar(calendar),
    id: JSON.parse(`"${decodeURIComponent(rest.join('.'))}"`),
  };
}
