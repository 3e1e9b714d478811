// A middleware's limits, each with the functions that it asks about a request.

import { invalid, misuse } from '../common/errors';
import { defined, optionalFunction } from '../common/input';
import { policyOf } from '../limiter/mount';
import { requireFeature } from '../model/rule';
import type { Calendar, CallOptions, Decision, RateLimiter } from '../public';
import { cappedLimit } from './host-values';
import { isOutageDenial } from './limiters';
import { type GateOptions, METERING, type Metering } from './options';

export interface Meter<Request, Response> extends Metering<Request, Response> {
  readonly limiter: RateLimiter;
}

export const isQuota = (limiter: unknown) => policyOf(limiter)?.terms.calendar !== undefined;

export function readMeters<Request, Response>(
  limiters: readonly RateLimiter[],
  { limits, key, cost, limitFor, calendarFor, actualCost }: GateOptions<Request, Response>,
): Meter<Request, Response>[] {
  const rule = policyOf(limiters[0])?.rule;
  if (actualCost && rule) requireFeature(rule, 'settling', 'actualCost');
  if (calendarFor && !limiters.some(isQuota))
    throw misuse('calendarFor needs a Quota, as limiter or in limits');
  if (limits === undefined) return [{ limiter: limiters[0], key, cost, limitFor, calendarFor, actualCost }];
  if (limitFor) throw misuse('limitFor cannot go with limits; set it in an entry');
  return limits.map((entry, index) => {
    for (const field of METERING) optionalFunction(`limits[${index}].${field}`, entry[field]);
    // Otherwise a count of requests could be settled in tokens.
    if (actualCost && entry.cost && !entry.actualCost) {
      throw misuse(
        `limits[${index}] has a cost of its own, which the actualCost beside limits may not measure; set actualCost in each entry that needs it`,
      );
    }
    const limiter = limiters[index];
    if (entry.calendarFor && !isQuota(limiter))
      throw misuse(`limits[${index}].calendarFor needs a Quota as its limiter`);
    return { key, cost, actualCost, ...(isQuota(limiter) && { calendarFor }), ...defined(entry), limiter };
  });
}

/** Calls each function once, however many entries have it. */
export function askingOnce<Args extends unknown[]>(...args: Args) {
  const answers = new Map<unknown, unknown>();
  return <Answer>(question: (...args: Args) => Answer): Answer => {
    if (!answers.has(question)) answers.set(question, question(...args));
    return answers.get(question) as Answer;
  };
}

export function callLimit(limit: CallOptions['limit'] | null): CallOptions['limit'] {
  return Array.isArray(limit) ? limit.map(cappedLimit) : cappedLimit(limit ?? undefined);
}

/** Any other fields are ignored, so it may be a whole subscription. */
export function callCalendar(given: Calendar | null | undefined): Calendar | undefined {
  if (given === undefined || given === null) return undefined;
  if (typeof given !== 'object')
    throw invalid("calendarFor's result", given, 'an object with timeZone and anchor');
  return { timeZone: given.timeZone, anchor: given.anchor };
}

/** The entry that speaks for all: the denial with the longest wait, else the one with the least share left. */
export function decidingIndex(
  meters: readonly { limiter: RateLimiter }[],
  decisions: readonly Decision[],
): number {
  const urgencies = decisions.map((decision, index) => {
    if (decision.allowed) return -decision.remaining / Math.max(1, decision.limit);
    // A client that is over a limit hears so, even if another entry fails closed.
    return isOutageDenial(meters[index].limiter, decision) ? 0.5 : 1 + decision.retryAfterMs;
  });
  return urgencies.indexOf(Math.max(...urgencies));
}
