// What a store is asked to do. `src/engine/request.rs` reads the numbers written here.

import { invalid } from '../common/errors';
import { type Fields, limitOf, units } from '../common/input';
import type { Admission } from './admission';
import { type Policy, refusedOnZset } from './policy';
import { newToken, receiptLifeMs } from './receipt';

export const CONSUME = 0;
export const ATTEMPT = 1;
export const PEEK = 2;
/** A peek whose denial starts a block. Those up to here give a decision, and the rest a number. */
export const CHECK = 3;
export const REFUND = 4;
export const OVERDRAW = 5;
export const BLOCK = 6;
export const UNBLOCK = 7;
export const RESET = 8;
/** For Redis alone: logs what was admitted in an outage, and gives the time that it got. */
export const BACKFILL = 9;
/** For Redis alone: leaves the marker of `once` only `once.ms` more to live. */
export const RETIRE = 10;

/** In a refund that names its hit by time alone. */
export const ANY_GENERATION = 0;

/** What a change with `once` gives if it did not run. */
export const SETTLED_BEFORE = -1;
export const TOO_OLD = -2;

/** The most numbers that a request takes. */
export const REQUEST_SIZE = 24;

/** Of all changes with one token, only the first runs. It leaves a marker, which stops the others. */
export interface Once {
  readonly token: string;
  /** The marker's life, from a receipt's or a refund's `hitTime`, and else from now. No change runs after it. */
  readonly ms: number;
  /** Any process may have a receipt's token. Nothing but this very call has had that of a first try. */
  readonly kind: 'receipt' | 'first try' | 'retry';
}

export interface Request {
  readonly policy: Policy;
  readonly operation: number;
  readonly cost: number;
  readonly limits: readonly number[];
  /** In a backfill, the hit's age. */
  readonly blockMs: number;
  /** With `hitTime`, names the hit to refund. */
  readonly generation: number;
  readonly hitTime: number;
  readonly once: Once | undefined;
  /** A change that Redis cannot take now is made later, and does not fail. */
  readonly mayWait: boolean;
  /** Of the charge that a change corrects, if it has one. */
  readonly admission: Admission | undefined;
  /** A try on behalf of `wait`, whose denials only the limiter sees. */
  readonly isWaiting: boolean;
  /** Charges or gives back prefetched units, so no call of the user's awaits it. */
  readonly isAhead: boolean;
  /** For the fallback alone, since it follows up on an answer that Redis did not give. */
  readonly isOffline: boolean;
  /** Collects the calls that Redis must decide in one step. */
  readonly group: object | undefined;
}

export function plainRequest(policy: Policy, operation: number): Request {
  return {
    policy,
    operation,
    cost: 1,
    limits: policy.windows.map(({ limit }) => limit),
    blockMs: policy.blockMs,
    generation: 0,
    hitTime: 0,
    once: undefined,
    mayWait: false,
    admission: undefined,
    isWaiting: false,
    isAhead: false,
    isOffline: false,
    group: undefined,
  };
}

/** Makes a refund or an overdraft safe to send again. A refund's marker need not outlast its hit. */
export function firstTry({ operation, policy }: Pick<Request, 'operation' | 'policy'>): Once {
  const ms = operation === REFUND ? policy.longestMs : receiptLifeMs(policy.longestMs);
  return { token: newToken(), ms, kind: 'first try' };
}

function readLimits(limit: unknown, count: number): number[] {
  if (!Array.isArray(limit) && count === 1) return [limitOf('limit', limit)];
  if (!Array.isArray(limit) || limit.length !== count) {
    throw invalid('limit', limit, `an array of ${count}, with one limit per window`);
  }
  return Array.from(limit, (one, index) => limitOf(`limit[${index}]`, one));
}

/** `base` with a call's own cost and limit. */
export function withCallOptions(base: Request, options: Fields): Request {
  const cost = options.cost === undefined ? 1 : units('cost', options.cost);
  if (cost === 1 && options.limit === undefined) return base;
  if (cost !== 1 && base.policy.layout === 'zset') throw refusedOnZset(`a cost of ${cost}`);
  const limits = options.limit === undefined ? base.limits : readLimits(options.limit, base.limits.length);
  return { ...base, cost, limits };
}

/** Writes the request at `at`, and returns where it ends. */
export function writeRequest(numbers: Float64Array, at: number, request: Request): number {
  const { windows, sliceMs } = request.policy;
  numbers[at] = request.operation;
  numbers[at + 1] = request.cost;
  numbers[at + 2] = request.blockMs;
  numbers[at + 3] = sliceMs;
  numbers[at + 4] = request.generation;
  numbers[at + 5] = request.hitTime;
  numbers[at + 6] = request.once?.ms ?? 0;
  numbers[at + 7] = windows.length;
  let end = at + 8;
  for (let index = 0; index < windows.length; index++) {
    numbers[end++] = windows[index].ms;
    numbers[end++] = request.limits[index];
  }
  return end;
}
