// The class behind every entry point's `ConcurrencyLimiter`. `public.ts` documents its methods.

import { closed, RateLimiterError } from '../common/errors';
import { fields, limitOf } from '../common/input';
import { detached } from '../common/recent';
import { Warnings } from '../common/warnings';
import { BaseLimiter } from '../limiter/base';
import { Listeners } from '../limiter/events';
import { idText } from '../limiter/id';
import { MOUNT, type PermitMount } from '../limiter/mount';
import { Observers } from '../limiter/observers';
import { neverFits, readWaitSettings, Waiters } from '../limiter/waiting/waiters';
import type { Platform } from '../platform/platform';
import type { ConcurrencyLimiter, ConcurrencyStats } from '../public';
import { testMode } from '../store/memory/sharing';
import { PermitDesk } from './desk';
import { MemoryPermits } from './memory';
import { Permit } from './permit';
import { readSettings, type Settings } from './settings';
import type { PermitContext, PermitStore } from './store';

const EVENTS = ['degraded', 'recovered', 'decision', 'lost'] as const;

type OpenRedis = (context: PermitContext) => PermitStore;

class PermitLimiter extends BaseLimiter implements ConcurrencyLimiter {
  readonly #settings: Settings;
  readonly #platform: Platform;
  readonly #warnings = new Warnings();
  readonly #listeners: Listeners;
  readonly #tally = { allowed: 0, denied: 0, degraded: 0, lost: 0 };
  readonly #store: PermitStore;
  readonly #waiters: Waiters;
  #closing: Promise<void> | undefined;

  constructor(policy: Settings, platform: Platform, openRedis: OpenRedis) {
    const listeners = new Listeners(EVENTS);
    super(policy, listeners);
    this.#listeners = listeners;
    const context: PermitContext = {
      platform,
      policy,
      warnings: this.#warnings,
      observers: new Observers(platform, policy, listeners),
      onFree: (id) => this.#waiters.wake(id),
      onLost: (id, error) => {
        if (error.code === 'CLOSED') return;
        this.#tally.lost++;
        this.#listeners.emit('lost', { name: policy.name, id, error });
      },
    };
    this.#settings = policy;
    this.#platform = platform;
    this.#store = policy.store === 'redis' && !testMode() ? openRedis(context) : new MemoryPermits(context);
    this.#waiters = new Waiters(policy.maxWaiters);
  }

  async acquire(id: unknown, options?: unknown): Promise<Permit> {
    const limit = this.#limitFrom(fields('options', options, ['limit']).limit);
    const text = this.#admit(id);
    return this.#decided(text, await this.#store.acquire(text, limit));
  }

  async wait(id: unknown, options?: unknown): Promise<Permit> {
    const given = fields('options', options, ['limit', 'priority', 'signal']);
    const [text, limit, settings] = [this.#admit(id), this.#limitFrom(given.limit), readWaitSettings(given)];
    if (limit === 0) throw neverFits(1, limit);
    const visit = {
      key: `${limit} ${text}`,
      stops: [{ waiters: this.#waiters, id: text }],
      asked: undefined,
      openDesk: () => new PermitDesk(this.#store, text, limit, this.#platform.timers),
    };
    return this.#decided(text, await Waiters.join(visit, settings));
  }

  async ready(): Promise<void> {
    this.#checkOpen();
    await this.#store.ready();
  }

  stats(): ConcurrencyStats {
    return { ...this.#tally, ...this.#store.gauges(), waiting: this.#waiters.count };
  }

  close(): Promise<void> {
    // The store closes later, so that a holder who reacts to its signal finds the limiter closed.
    this.#closing ??= this.#waiters.close().then(async () => void (await this.#store.close()));
    return this.#closing;
  }

  [MOUNT](): PermitMount {
    return {
      counts: this.#store.counts,
      shareWithin: this.#store.shareWithin,
      isClosed: this.#closing !== undefined,
      leaseMs: this.#settings.leaseMs,
      interrupt: (permit, cause) =>
        Permit.holdOf(permit as Permit).interrupt(new RateLimiterError('ABORTED', cause)),
    };
  }

  #decided(id: string, permit: Permit): Permit {
    // If the limiter has closed meanwhile, that frees the permit, so no work may start on it.
    if (permit.allowed) this.#checkOpen();
    if (permit.allowed) Permit.holdOf(permit).inContext = this.#platform.captureContext();
    this.#tally[permit.allowed ? 'allowed' : 'denied']++;
    if (permit.degraded) this.#tally.degraded++;
    if (this.#listeners.hearDecisions) this.#listeners.emit('decision', { name: this.name, id, permit });
    return permit;
  }

  #limitFrom(given: unknown): number {
    return given === undefined ? this.limit : limitOf('limit', given);
  }

  #admit(id: unknown): string {
    this.#checkOpen();
    return detached(typeof id === 'string' ? id : idText(id, this.#warnings));
  }

  #checkOpen(): void {
    if (this.#closing) throw closed();
  }
}

/** The public class of an entry point. */
export function concurrencyLimiterOn(platform: Platform, openRedis: OpenRedis): typeof ConcurrencyLimiter {
  return class ConcurrencyLimiter extends PermitLimiter {
    constructor(limit: unknown, options?: unknown) {
      super(readSettings(limit, options), platform, openRedis);
    }
  };
}
