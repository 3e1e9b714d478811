import { RateLimiterError } from '../common/errors';
import type { Timers } from '../common/timers';
import { chargeOf } from '../model/decision';
import type { DecisionRequest } from '../model/request';
import type { Decision } from '../public';
import type { Backend } from '../store/backend';
import type { Ledger } from './ledger';
import type { LineSource } from './line';

/** Nothing tells a line of another process's refund, settlement or reset. */
const MAX_SLEEP_ON_REDIS_MS = 5000;

/** A rate limiter's lines sleep for the wait that each denial gives. */
export function rateLineSource(
  backend: Backend,
  ledger: Ledger,
  timers: Timers,
): LineSource<DecisionRequest, Decision> {
  return {
    ask: (id, request) => backend.store.decide(id, request),
    giveBack: (decision) => ledger.takeBack(chargeOf(decision)),
    // Credits or an override may give more room than the request's limits.
    mostCost: ({ limits, calendar }) =>
      calendar || backend.overrides ? Number.POSITIVE_INFINITY : Math.min(...limits),
    countsOf: ({ windows }, { limits }) => windows.map(({ remaining }, index) => limits[index] - remaining),
    pauseMs({ retryAfterMs, degraded, limit }, tripMs) {
      if (!Number.isFinite(retryAfterMs))
        throw new RateLimiterError(
          'COST_EXCEEDS_LIMIT',
          `the cost can never fit: it is over the limit of ${limit}, or a bucket's rate of 0 returns no units`,
        );
      // The wait was measured half a round trip ago, and the next try takes the other half to arrive.
      const ms = Math.max(0, retryAfterMs - (backend.keeper && !degraded ? Math.floor(tripMs) : 0));
      return backend.counts === undefined ? ms : Math.min(ms, MAX_SLEEP_ON_REDIS_MS);
    },
    sleep: backend.sleep,
    now: timers.now,
  };
}
