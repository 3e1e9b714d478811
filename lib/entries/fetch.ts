import { Fetcher } from '../fetch/fetcher';
import type { LimitedFetch, LimitedFetchOptions } from '../fetch/public';
import { readSettings } from '../fetch/settings';
import { node } from '../platform/node';
import RateLimiter from './index';

export type { FetchLimit, FetchStats, LimitedFetch, LimitedFetchOptions } from '../fetch/public';

/** A `fetch` that waits its turn across the fleet, by the limits that it is told and those that it learns. */
export function limitedFetch(options?: LimitedFetchOptions): LimitedFetch {
  const fetcher = new Fetcher(readSettings(options), node, RateLimiter);
  const limited: typeof fetch = (...args) => fetcher.fetch(...args);
  return Object.assign(limited, { stats: () => fetcher.stats(), close: () => fetcher.close() });
}
