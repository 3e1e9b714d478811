import { RateLimiterError } from '../common/errors';
import { late } from '../common/late';
import { Limiter, type Runtime } from '../limiter/limiter';
import { readPolicy } from '../limiter/settings';
import { node } from '../platform/node';
import type { RateLimiter as Public } from '../public';
import { openMemory } from '../store/memory/open';
import { testMode } from '../store/memory/sharing';

const redis = late<typeof import('../store/redis/open')>(() => require('../store/redis/open'));
const prefetcher = late<typeof import('../store/prefetch/prefetcher')>(() =>
  require('../store/prefetch/prefetcher'),
);
const tracker = late<typeof import('../denials/tracker')>(() => require('../denials/tracker'));
const overrides = late<typeof import('../store/overrides/open')>(() => require('../store/overrides/open'));
const waiting = late<typeof import('../limiter/waiting/wait')>(() => require('../limiter/waiting/wait'));
const codec = late<typeof import('../protocol/codec')>(() => require('../protocol/codec'));
const concurrency = late<typeof import('../concurrency/node')>(() => require('../concurrency/node'));
const quota = late<typeof import('../limiter/quota')>(() => require('../limiter/quota'));

const runtime: Runtime = {
  platform: node,
  openBackend(context) {
    if (context.policy.store === 'redis' && !testMode())
      return redis().openRedis(context, () => prefetcher().withPrefetching);
    const backend = openMemory(context);
    backend.ready();
    return backend;
  },
  loadDenialTracker: () => tracker().DenialTracker,
  loadOverrides: () => overrides().withOverrides,
  loadWaiting: waiting,
  hash: (text) => codec().codecOf(node).hash(text),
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

exportLazily('ConcurrencyLimiter', () => concurrency().ConcurrencyLimiter);
exportLazily('Quota', () => quota().quotaOn(runtime));

const checked: typeof Public = RateLimiter;
export = checked;
