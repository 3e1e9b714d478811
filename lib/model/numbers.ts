// A request and its answer as flat arrays of numbers, which cost least to pass to Rust and Lua.
// `src/model/` mirrors this file, and says what each number means.

import type { Boundaries } from './calendar';
import { isDecision, OVERDRAW, type Request, ticketOf } from './request';

export const MAX_WINDOWS = 8;
/** The most numbers that a request takes. */
export const REQUEST_SIZE = 32;

/** A decision's answer starts with these. One usage for each window follows. */
export const [VERDICT, GENERATION, HIT_TIME, WAIT_MS, DECIDING, BLOCKED_MS, USAGES] = [0, 1, 2, 3, 4, 5, 6];
export const [LIMIT, COUNT, RESET_MS, USAGE_SIZE] = [0, 1, 2, 3];

export const [DENIED, ALLOWED, BLOCKED, BLOCK_STARTED] = [0, 1, 2, 3];
/** The generation in an answer that has nothing to refund. */
export const NO_CHARGE = -1;
/** The deciding window of a denial that no window caused. */
export const NO_WINDOW = -1;

/** Where a window's usage starts in an answer. */
export const usageAt = (window: number) => USAGES + USAGE_SIZE * window;

/** A quota adds its standing to each answer. */
const STANDING_SIZE = 17;
/** The most numbers that an answer takes. */
export const ANSWER_SIZE = Math.max(usageAt(MAX_WINDOWS), usageAt(1) + STANDING_SIZE);

/** Where the part of an answer that all rules share ends. */
export const commonLength = (request: Request) => (isDecision(request) ? usageAt(request.limits.length) : 1);
export const answerLength = (request: Request) =>
  commonLength(request) + (request.calendar ? STANDING_SIZE : 0);

/** Those of the period that a quota's request is about. */
export function boundariesOf(request: Request, now: number): Boundaries | undefined {
  return request.calendar?.around(
    request.operation === OVERDRAW ? (request.hitTime ?? 0) : now + (request.offsetMs ?? 0),
  );
}

/** Writes the request at `at`, and returns where it ends. `now` is the store's time, or a guess at it. */
export function writeRequest(numbers: Float64Array, at: number, request: Request, now: number): number {
  const { policy, limits, parameters, once, hitTime = 0, offsetMs = 0 } = request;
  const boundaries = boundariesOf(request, now);
  const { windows } = policy;
  let end = at;
  numbers[end++] = policy.rule.number;
  numbers[end++] = request.operation;
  numbers[end++] = request.cost;
  numbers[end++] = request.blockMs ?? 0;
  numbers[end++] = offsetMs;
  numbers[end++] = request.generation ?? ticketOf(request) ?? 0;
  numbers[end++] = hitTime;
  numbers[end++] = once?.ms ?? 0;
  numbers[end++] = once?.isFromHit ? hitTime : 0;
  numbers[end++] = windows.length;
  numbers[end++] = parameters.length + (boundaries?.length ?? 0);
  for (let index = 0; index < windows.length; index++) {
    numbers[end++] = windows[index].ms;
    numbers[end++] = limits[index];
  }
  for (let index = 0; index < parameters.length; index++) numbers[end++] = parameters[index];
  if (boundaries) for (const time of boundaries) numbers[end++] = time;
  return end;
}
