import { honoMiddleware, type RateLimitMiddleware, type RateLimitOptions } from '../adapters/hono';
import type { ConcurrencyLimitOptions, ConcurrencyMiddleware } from '../adapters/hono-concurrency';
import { late } from '../common/late';
import Limiter from './index';

export { addressKey } from '../http/address';
export type { ConcurrencyLimitOptions, RateLimitOptions };

const adapter = late<typeof import('../adapters/hono-concurrency')>(() =>
  require('../adapters/hono-concurrency'),
);

/** Middleware for Hono. Its `limiter` has the events, `stats` and `reset`. */
export function rateLimit(options: RateLimitOptions): RateLimitMiddleware {
  return honoMiddleware(Limiter, options);
}

/** Bounds the requests that each client has under way. A permit is freed however its response ends. */
export function concurrencyLimit(options: ConcurrencyLimitOptions): ConcurrencyMiddleware {
  return adapter().honoConcurrency(Limiter.ConcurrencyLimiter, options);
}
