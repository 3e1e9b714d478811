// Values that other rate-limit packages accept, brought into the limiter's ranges.
// What is no number passes unchanged, for the limiter to refuse by name.

import { MAX_SECONDS, MAX_UNITS } from '../common/input';
import { sustainedLimitOf } from '../model/decision';
import type { Decision } from '../public';

/** People write "no limit" as any huge number. */
export function cappedLimit<Limit>(limit: Limit): Limit | number {
  return Number(limit) > MAX_UNITS ? MAX_UNITS : limit;
}

/** Those packages only compare a count with the limit, so it may be a fraction or negative. */
export function hostLimit(limit: number): number {
  return Number(limit) ? Math.max(0, Math.floor(cappedLimit(limit))) : limit;
}

/** A positive span in milliseconds, as seconds. */
export function hostSeconds(ms: number): number {
  return Math.min(Math.max(ms, 1) / 1000, MAX_SECONDS);
}

/** Those packages show their limit less this as what remains. With a burst, it is not the decision's count. */
export function hostCount(decision: Decision): number {
  return decision.count + sustainedLimitOf(decision) - decision.limit;
}
