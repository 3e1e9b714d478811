// The options of `limitedFetch`, checked and with their defaults.

import { invalid } from '../common/errors';
import {
  defined,
  duration,
  type Fields,
  fields,
  limitOf,
  MAX_UNITS,
  optionalFunction,
  optionalName,
  units,
  wholeNumber,
} from '../common/input';
import { readPolicy } from '../limiter/settings';
import { readPriority } from '../limiter/waiting/waiters';
import type { Policy } from '../model/policy';
import { notes } from '../rules/notes';
import type { FetchLimit, LimitedFetchOptions } from './public';

const MAX_LIMITS = 8;
const STORE_OPTIONS = ['store', 'redis', 'onStoreError', 'timeoutMs', 'prefix', 'maxWaiters'];
const OPTIONS = ['name', 'limits', 'concurrency', 'priority', 'key', 'fetch', ...STORE_OPTIONS];

export interface LimitSettings extends Pick<FetchLimit, 'cost' | 'actualCost'> {
  /** As the user wrote it, for messages. */
  readonly path: string;
  /** With the window it names the counts, so that they survive a change of the limit or of the list's order. */
  readonly kind: string;
  readonly limit: number;
  readonly windowMs: number;
}

export interface Settings extends Pick<LimitedFetchOptions, 'priority' | 'key' | 'fetch'> {
  /** The board's. */
  readonly policy: Policy;
  /** For the limiters behind `limits` and `concurrency`. */
  readonly storeOptions: Fields;
  readonly limits: readonly LimitSettings[];
  readonly concurrency: number | undefined;
}

function readLimit(given: unknown, index: number): LimitSettings {
  const path = `limits[${index}]`;
  const known = ['limit', 'windowInSeconds', 'cost', 'actualCost'];
  const { limit, windowInSeconds, cost, actualCost } = fields(path, given, known) as Partial<FetchLimit>;
  return {
    path,
    kind: cost === undefined ? 'calls' : 'units',
    limit: limitOf(`${path}.limit`, limit),
    windowMs: duration(`${path}.windowInSeconds`, windowInSeconds),
    cost: cost === undefined || typeof cost === 'function' ? cost : units(`${path}.cost`, cost),
    actualCost: optionalFunction(`${path}.actualCost`, actualCost),
  };
}

/** Numbers the limits that would otherwise share their counts. */
function keptApart(limit: LimitSettings, index: number, all: readonly LimitSettings[]): LimitSettings {
  const twins = all
    .slice(0, index)
    .filter(({ kind, windowMs }) => kind === limit.kind && windowMs === limit.windowMs);
  return twins.length === 0 ? limit : { ...limit, kind: `${limit.kind}-${twins.length + 1}` };
}

export function readSettings(options: unknown): Settings {
  const given = fields('options', options, OPTIONS) as LimitedFetchOptions;
  const { name = 'fetch', limits = [], concurrency, priority, key, fetch, ...store } = given;
  if (!Array.isArray(limits) || limits.length > MAX_LIMITS)
    throw invalid('limits', limits, `an array of up to ${MAX_LIMITS} of { limit, windowInSeconds }`);
  const isRedisConfigured = Boolean(store.redis || process.env.REDIS_URL?.trim());
  const storeOptions = { onStoreError: isRedisConfigured ? 'deny' : 'memory', ...defined(store) };
  return {
    policy: readPolicy(1, 1, { ...storeOptions, name }, notes),
    storeOptions,
    limits: Array.from(limits, readLimit).map(keptApart),
    concurrency:
      concurrency === undefined ? undefined : wholeNumber('concurrency', concurrency, 1, MAX_UNITS),
    priority: typeof priority === 'function' ? priority : readPriority(priority),
    key: typeof key === 'function' ? key : optionalName('key', key),
    fetch: optionalFunction('fetch', fetch),
  };
}
