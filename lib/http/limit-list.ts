// Makes a middleware's limiters: one for each entry of `limits`, or else just one.

import { invalid, misuse, RateLimiterError } from '../common/errors';
import { defined, fields, optionalName } from '../common/input';
import { MAX_ENTRIES } from '../limiter/group';
import { LIMITER_OPTIONS } from '../limiter/settings';
import { keyspaceOf } from '../model/policy';
import { requireFeature } from '../model/rule';
import type { RateLimiter } from '../public';
import { type OpenedLimiter, openLimiter, storeOptionsOf } from './limiters';
import { ENTRY_OPTIONS, type GateOptions } from './options';

export interface OpenedLimits {
  /** With `limits`, the first entry's. */
  readonly limiter: RateLimiter;
  /** One per entry of `limits`, or else the only one. */
  readonly limiters: readonly RateLimiter[];
  /** Waits for the costs of requests under way. It closes the limiters that the middleware made, and no others. */
  close(): Promise<void>;
}

type Settings = GateOptions<never, never>;

const ONE_LIMIT_ONLY = ['limit', 'windowInSeconds', 'windows', 'limiter'] as const;

function readEntries(given: Settings): Settings[] {
  const { limits } = given;
  if (!Array.isArray(limits) || limits.length === 0 || limits.length > MAX_ENTRIES) {
    throw invalid('limits', limits, `an array of 1 to ${MAX_ENTRIES} limits`);
  }
  const stray = ONE_LIMIT_ONLY.find((field) => given[field] !== undefined);
  if (stray) throw misuse(`${stray} cannot go with limits; set it in an entry`);

  const entries: Settings[] = Array.from(limits, (entry, index) =>
    defined(fields(`limits[${index}]`, entry ?? null, ENTRY_OPTIONS)),
  );
  const common = defined(
    Object.fromEntries(LIMITER_OPTIONS.map((field) => [field, given[field as keyof Settings]])),
  );
  // With only ready limiters the common options would do nothing. They are passed on for `openLimiter` to refuse.
  if (entries.every(({ limiter }) => limiter)) return entries.map((entry) => ({ ...common, ...entry }));

  const name = optionalName('name', given.name);
  const defaults = { ...storeOptionsOf(entries.find(({ limiter }) => limiter)?.limiter), ...common };
  return entries.map((entry, index) =>
    entry.limiter ? entry : { ...defaults, name: name && `${name} ${index + 1}`, ...entry },
  );
}

/** What `consumeAll` would refuse on each request, or what would count differently in Redis and in memory. */
function checkBeside(earlier: readonly OpenedLimiter[], { limiter, policy }: OpenedLimiter): void {
  if (policy) requireFeature(policy.rule, 'groups', 'limits');
  for (const [index, other] of earlier.entries()) {
    const theirs = other.policy;
    if (!policy || !theirs || other.limiter === limiter) continue;
    if (policy.store !== theirs.store) throw misuse(`it is on another store than limits[${index}]`);
    if (keyspaceOf(policy) === keyspaceOf(theirs)) {
      throw misuse(`it cannot be told from limits[${index}]; give each its own name`);
    }
  }
}

export function openLimits(Limiter: typeof RateLimiter, given: Settings): OpenedLimits {
  if (given.limits === undefined) {
    const { limiter, close } = openLimiter(Limiter, given);
    return { limiter, limiters: [limiter], close };
  }
  const opened: OpenedLimiter[] = [];
  const close = async () => void (await Promise.all(opened.map((one) => one.close())));
  for (const [index, entry] of readEntries(given).entries()) {
    try {
      opened.push(openLimiter(Limiter, { ...entry, dryRun: given.dryRun }));
      checkBeside(opened.slice(0, index), opened[index]);
    } catch (error) {
      void close();
      if (!(error instanceof RateLimiterError)) throw error;
      throw new RateLimiterError(error.code, `limits[${index}]: ${error.message}`);
    }
  }
  return { limiter: opened[0].limiter, limiters: opened.map(({ limiter }) => limiter), close };
}
