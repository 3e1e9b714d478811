import { RateLimiterError } from '../common/errors';
import { concurrencyLimiterOn } from '../concurrency/limiter';
import { RedisPermits } from '../concurrency/redis';
import { DenialTracker } from '../denials/tracker';
import { wasmModule } from '../engine/wasm-module';
import { Limiter, type Runtime } from '../limiter/limiter';
import { quotaOn } from '../limiter/quota';
import { readPolicy } from '../limiter/settings';
import * as waiting from '../limiter/waiting/wait';
import { portable } from '../platform/portable';
import { codecOf } from '../protocol/codec';
import type { RateLimiter as Public } from '../public';
import { openMemory } from '../store/memory/open';
import { testMode } from '../store/memory/sharing';
import { withOverrides } from '../store/overrides/open';
import { withPrefetching } from '../store/prefetch/prefetcher';
import { openRedis } from '../store/redis/open';

const runtime: Runtime = {
  platform: portable,
  openBackend(context) {
    // A build without the engine should fail here, not at the first call.
    wasmModule();
    const isOnRedis = context.policy.store === 'redis' && !testMode();
    return isOnRedis ? openRedis(context, () => withPrefetching) : openMemory(context);
  },
  loadDenialTracker: () => DenialTracker,
  loadOverrides: () => withOverrides,
  loadWaiting: () => waiting,
  hash: (text) => codecOf(portable).hash(text),
};

class RateLimiter extends Limiter {
  static readonly RateLimiter = RateLimiter;
  static readonly RateLimiterError = RateLimiterError;
  static readonly ConcurrencyLimiter = concurrencyLimiterOn(portable, (context) => new RedisPermits(context));
  static readonly Quota = quotaOn(runtime);

  constructor(first: unknown, second?: unknown, third?: unknown) {
    super(readPolicy(first, second, third), runtime);
  }
}

const checked: typeof Public = RateLimiter;
export = checked;
