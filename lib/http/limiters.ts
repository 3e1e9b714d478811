// Makes the limiter of a middleware or store from its flat options.

import { invalid, misuse, RateLimiterError } from '../common/errors';
import { wholeNumber } from '../common/input';
import { MAX_DELAY_MS } from '../common/timers';
import { warn } from '../common/warnings';
import { mountOf, policyOf, type RateMount } from '../limiter/mount';
import { DEFAULT_TIMEOUT_MS, LIMITER_OPTIONS } from '../limiter/settings';
import type { Policy } from '../model/policy';
import type { Decision, Numeric, Options, RateLimiter, Window } from '../public';
import { ruleFor } from '../rules/algorithms';
import { withOwnCounts } from './own-counts';

export interface LimitOptions extends Options {
  limit?: Numeric | undefined;
  windowInSeconds?: Numeric | undefined;
  /** Instead of `limit` and `windowInSeconds`. */
  windows?: readonly Window[] | undefined;
  /** A limiter or a `Quota` of your own, instead of the options that would make one. You close it. */
  limiter?: RateLimiter | undefined;
}

export const LIMIT_OPTIONS: readonly string[] = ['limit', 'windowInSeconds', 'windows', ...LIMITER_OPTIONS];

export interface OpenedLimiter {
  readonly limiter: RateLimiter;
  /** The policy that the options ask for. The limiter's own may have a number added to its name. */
  readonly policy: Policy | undefined;
  /** Waits for the requests under way, and closes the limiter unless it is the user's own. */
  close(): Promise<void>;
}

const TIMEOUTS_PER_WAIT = 4;
export const OUTAGE_HEADERS = { 'Retry-After': '1' } as const;

/** A client awaits each of a middleware's calls, so they get a `maxWaitMs` by default. */
export function withBoundedWait(options: Options): Options {
  if (options.maxWaitMs !== undefined) return options;
  const { timeoutMs = DEFAULT_TIMEOUT_MS } = options;
  const maxWaitMs = TIMEOUTS_PER_WAIT * wholeNumber('timeoutMs', timeoutMs, 1, MAX_DELAY_MS);
  return { ...options, maxWaitMs: Math.min(maxWaitMs, MAX_DELAY_MS) };
}

/** What the limits that are made beside a ready limiter take over from it. */
export function storeOptionsOf(limiter: unknown): Options {
  const policy = policyOf(limiter);
  if (!policy) return {};
  const { store, redis, prefix, denyCacheMs, maxKeys, maxWaiters, clock } = policy;
  const { onStoreError, outageShare, timeoutMs, maxWaitMs } = policy;
  return {
    ...{ store, onStoreError, outageShare, timeoutMs, maxWaitMs, denyCacheMs, maxKeys, maxWaiters, clock },
    redis: redis as Options['redis'],
    prefix: policy.rule.hasForeignKeys ? undefined : prefix,
  };
}

/** A dry run gets keys of its own, or its charges and blocks would deny a live limit's clients. */
function apartIfDryRun(options: Options, dryRun: unknown): Options {
  const { prefix = ruleFor({ ...options }).defaultPrefix } = options;
  return dryRun === true && typeof prefix === 'string'
    ? { ...options, prefix: `${prefix}dry-run:` }
    : options;
}

function apartIfUnnamed(Limiter: typeof RateLimiter, asked: RateLimiter, options: Options): RateLimiter {
  const { windows, rule } = policyOf(asked) as Policy;
  const limit = windows.map((window) => `${window.limit} per ${window.seconds} s`).join(' and ');
  return withOwnCounts(asked, { isNamed: options.name !== undefined, limit }, (name) => {
    // Headers keep the windows' own names.
    const same = windows.map((one) => ({ name: one.name, limit: one.limit, windowInSeconds: one.seconds }));
    if (!rule.hasForeignKeys) return new Limiter(same, { ...options, name });
    // These keys are those of other code too, so they cannot be numbered.
    warn('SHARED_COUNT', 'two middlewares share their sorted sets in Redis. Give each its own `prefix`.');
    return asked;
  });
}

export function openLimiter(
  Limiter: typeof RateLimiter,
  given: LimitOptions & { dryRun?: boolean | undefined },
): OpenedLimiter {
  const { limiter: own, limit, windowInSeconds, windows } = given;
  const present = LIMIT_OPTIONS.filter((field) => given[field as keyof LimitOptions] !== undefined);
  if (own !== undefined) {
    if (typeof own?.consume !== 'function') throw invalid('limiter', own, 'a RateLimiter or a Quota');
    if (present.length > 0)
      throw misuse(`${present[0]} cannot go with limiter; set it where that limiter is made`);
    return { limiter: own, policy: policyOf(own), close: () => mountOf<RateMount>(own).drain() };
  }
  if (windows !== undefined && (limit ?? windowInSeconds) !== undefined) {
    throw misuse('windows cannot go with limit or windowInSeconds; list every window in it');
  }
  if (windows !== undefined && !Array.isArray(windows))
    throw invalid('windows', windows, 'an array of windows');
  if (typeof limit === 'function') throw invalid('limit', limit, 'a number (limitFor takes a function)');

  const flat: Options = Object.fromEntries(
    LIMITER_OPTIONS.map((field) => [field, given[field as keyof Options]]),
  );
  const options = apartIfDryRun(withBoundedWait(flat), given.dryRun);
  const single = { limit, windowInSeconds } as Window;
  const asked = windows
    ? new Limiter(windows, options)
    : new Limiter(single.limit, single.windowInSeconds, options);
  const limiter = apartIfUnnamed(Limiter, asked, options);
  return { limiter, policy: policyOf(asked), close: () => limiter.close() };
}

/** Whether a denial is the store's fault and not the client's. */
export function isOutageDenial(
  limiter: Pick<RateLimiter, 'onStoreError'>,
  decision: Pick<Decision, 'degraded'>,
): boolean {
  return decision.degraded && limiter.onStoreError === 'deny';
}

/** For another package's middleware, which has no way to answer 503 but its error handler. */
export function outageError(): RateLimiterError {
  const error = new RateLimiterError('STORE_UNAVAILABLE', 'Service Unavailable');
  return Object.assign(error, { statusCode: 503, headers: { ...OUTAGE_HEADERS } });
}
