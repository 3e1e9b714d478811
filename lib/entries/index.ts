import { RateLimiterError } from '../common/errors';
import { Limiter, type Runtime } from '../limiter/limiter';
import { readPolicy } from '../limiter/settings';
import { node } from '../platform/node';
import type { RateLimiter as Public } from '../public';
import { openMemory } from '../store/memory/open';
import { testMode } from '../store/memory/sharing';

// The Redis side is loaded by the first limiter that needs it.
const runtime: Runtime = {
  platform: node,
  openBackend(context) {
    if (context.policy.store === 'redis' && !testMode()) {
      const { openRedis }: typeof import('../store/redis/open') = require('../store/redis/open');
      return openRedis(context, () => require('../store/prefetch/prefetcher').withPrefetching);
    }
    const backend = openMemory(context);
    backend.ready();
    return backend;
  },
  loadDenialTracker: () => require('../denials/tracker').DenialTracker,
  loadOverrides: () => require('../store/overrides/open').withOverrides,
  hash(text) {
    const { codecOf }: typeof import('../protocol/codec') = require('../protocol/codec');
    return codecOf(node).hash(text);
  },
};

class RateLimiter extends Limiter {
  static readonly RateLimiter = RateLimiter;
  static readonly RateLimiterError = RateLimiterError;
  declare static readonly ConcurrencyLimiter: typeof Public.ConcurrencyLimiter;
  declare static readonly Quota: typeof Public.Quota;

  constructor(first: unknown, second?: unknown, third?: unknown) {
    super(readPolicy(first, second, third), runtime);
  }
}

/** A getter, so that only programs that use the class load it. */
function exportLazily(name: string, load: () => unknown): void {
  let loaded: unknown;
  Object.defineProperty(RateLimiter, name, {
    enumerable: true,
    configurable: true,
    get: () => (loaded ??= load()),
  });
}

exportLazily('ConcurrencyLimiter', () => require('../concurrency/node').ConcurrencyLimiter);
exportLazily('Quota', () => require('../limiter/quota').quotaOn(runtime));

const checked: typeof Public = RateLimiter;
export = checked;
