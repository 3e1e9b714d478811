// The build writes this entry's types from lib/public.ts.

import RateLimiter from './index.js';

export const { ConcurrencyLimiter, Quota, RateLimiterError } = RateLimiter;
export { RateLimiter, RateLimiter as default };
