import { RateLimiterError, unsupported } from './errors';
import { Limiter } from './limiter';
import type { MemoryPlatform } from './memory/engine';
import { MemoryStore } from './memory/store';
import { WasmEngine } from './memory/wasm-engine';
import { wasmModule } from './memory/wasm-module';
import { readPolicy } from './policy';
import type { RateLimiter as Public } from './public';
import type { Store, StoreContext } from './store';

// Taken now, before a test installs fake timers.
const schedule = setTimeout;

const platform: MemoryPlatform = {
  openEngine: (policy) => new WasmEngine(policy),
  // The sweep needs WeakRef, which workerd lacks at older compatibility dates.
  later: 'WeakRef' in globalThis ? (task, ms) => void schedule(task, ms).unref?.() : undefined,
};

function openStore(context: StoreContext): Store {
  if (context.policy.store !== 'memory') {
    throw unsupported(
      "the wasm build has no Redis, so each process, isolate or tab would count on its own. Set store: 'memory' to accept that.",
    );
  }
  // A build without the engine should fail here, not at the first call.
  wasmModule();
  return new MemoryStore(context, platform, false);
}

class RateLimiter extends Limiter {
  static readonly RateLimiter = RateLimiter;
  static readonly RateLimiterError = RateLimiterError;

  constructor(first: unknown, second?: unknown, third?: unknown) {
    super(readPolicy(first, second, third), openStore);
  }
}

const checked: typeof Public = RateLimiter;
export = checked;
