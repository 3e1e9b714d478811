// A limiter that counts by the calendar. `public.ts` documents its methods.

import { invalid } from '../common/errors';
import { choice, fields, MAX_UNITS, optionalName, units, wholeNumber } from '../common/input';
import type { Calendar } from '../model/calendar';
import { isJustBefore } from '../model/calendar';
import { chargeOf } from '../model/decision';
import type { Policy } from '../model/policy';
import type { Hash } from '../model/receipt';
import { basicsOf, GRANT, PEEK, plainRequest, RESET, RESTART, SET_USAGE } from '../model/request';
import type { RateLimiter as Public, Quota as PublicQuota, QuotaUsage } from '../public';
import { RULE_OPTIONS } from '../rules/algorithms';
import { PERIODS, type PeriodName } from '../rules/quota/calendar';
import { grantMarker } from '../rules/quota/grant';
import { quota } from '../rules/quota/rule';
import { Alerts, readShares } from './alerts';
import { withCallOptions } from './call-options';
import { Listeners, QUOTA_EVENTS } from './events';
import { Limiter, PARTS, type Parts, type Runtime } from './limiter';
import { LIMITER_OPTIONS, readPolicy } from './settings';

const NOT_FOR_QUOTAS: readonly string[] = ['algorithm', 'layout', 'prefetchMs', ...RULE_OPTIONS];
const OPTIONS = [
  ...LIMITER_OPTIONS.filter((option) => !NOT_FOR_QUOTAS.includes(option)),
  ...quota.options,
  'alertAt',
];
const PLAN_OPTIONS = ['limit', ...quota.options];

class QuotaLimiter extends Limiter implements PublicQuota {
  readonly #policy: Policy;
  readonly #period: PeriodName;
  readonly #hash: Hash;
  readonly #parts: Parts;

  constructor(limit: unknown, period: unknown, options: unknown, runtime: Runtime) {
    const periodName = choice('period', period ?? null, Object.keys(PERIODS) as [PeriodName]);
    const { alertAt, ...rest } = fields('options', options, OPTIONS);
    if (optionalName('name', rest.name) === undefined)
      throw invalid('name', rest.name, "set, so that a Quota's counts survive a change of its limit");
    const shares = readShares(alertAt);
    const policy = readPolicy(limit, PERIODS[periodName] / 1000, rest, quota);
    super(policy, runtime, new Listeners(QUOTA_EVENTS));
    this.#policy = policy;
    this.#period = periodName;
    this.#hash = runtime.hash;
    this.#parts = this[PARTS]();
    const { backend, observers } = this.#parts;
    if (shares.length > 0) observers.alerts = new Alerts(shares, backend, observers, runtime.platform.timers);
  }

  get period(): PeriodName {
    return this.#period;
  }

  async usage(id: unknown, plan?: unknown): Promise<QuotaUsage> {
    const decision = await this.peek(id, { ...fields('plan', plan, PLAN_OPTIONS), cost: 0 });
    const { count, remaining, degraded } = decision;
    const { standing, calendar, parameters, hitTime } = chargeOf(decision);
    const [start, end] = standing
      ? [standing.current.start, standing.current.end]
      : (calendar as Calendar).around(hitTime || Date.now());
    // The fallback has only a part of that period's count.
    const previous = degraded ? undefined : standing?.previous;
    return {
      limit: parameters[0],
      count,
      remaining,
      credits: standing?.credits ?? 0,
      periodStart: new Date(start),
      periodEnd: new Date(end),
      previous:
        previous && isJustBefore(previous, start, this.#policy.longestMs)
          ? {
              count: previous.count,
              periodStart: new Date(previous.start),
              periodEnd: new Date(previous.end),
            }
          : null,
      degraded,
    };
  }

  async setUsage(id: unknown, count: unknown, plan?: unknown): Promise<void> {
    const cost = units('count', count);
    const terms = withCallOptions(plainRequest(this.#policy, PEEK), fields('plan', plan, PLAN_OPTIONS));
    await this.#parts.change(id, { ...terms, operation: SET_USAGE, cost });
  }

  async grant(id: unknown, credits: unknown, options?: unknown): Promise<boolean> {
    const cost = wholeNumber('credits', credits, 1, MAX_UNITS);
    const once = grantMarker(fields('options', options, ['key']), this.#hash);
    return (await this.#parts.change(id, { ...basicsOf(this.#policy), operation: GRANT, cost, once })) >= 0;
  }

  override async reset(id: unknown, options?: unknown): Promise<void> {
    const { credits } = fields('options', options, ['credits']);
    const operation = choice('credits', credits, [false, true]) ? RESET : RESTART;
    await this.#parts.change(id, { ...basicsOf(this.#policy), operation });
  }
}

/** The class as one entry point gives it. */
export function quotaOn(runtime: Runtime): typeof Public.Quota {
  return class Quota extends QuotaLimiter {
    constructor(limit: unknown, period: unknown, options?: unknown) {
      super(limit, period, options, runtime);
    }
  };
}
