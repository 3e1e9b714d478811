import { fields } from '../common/input';
import Limiter from '../entries/index';
import { CurrentResponse } from '../http/current-response';
import { seconds } from '../http/headers';
import { hostCount, hostLimit, hostSeconds } from '../http/host-values';
import { isOutageDenial, OUTAGE_HEADERS, outageError, withBoundedWait } from '../http/limiters';
import { mountOf } from '../limiter/mount';
import { HOSTED_OPTIONS } from '../limiter/settings';
import { sustainedLimitOf } from '../model/decision';
import type { Events, Options, RateLimiter, Stats } from '../public';
import { MergedEvents } from './nestjs-events';
import { oldThrottler, patchGuardsOf } from './nestjs-guard';

/** The throttler's `blockDuration` takes the place of `blockInSeconds`. */
export type SlidingStorageOptions = Omit<Options, 'blockInSeconds' | 'overrides'>;

/** Times are in seconds, although the throttler passes milliseconds. */
interface StorageRecord {
  totalHits: number;
  timeToExpire: number;
  isBlocked: boolean;
  timeToBlockExpire: number;
}

const OPTIONS = HOSTED_OPTIONS.filter((option) => option !== 'blockInSeconds');

/** A storage for @nestjs/throttler. */
export class SlidingStorage {
  readonly #options: SlidingStorageOptions;
  /** One per ttl and block duration. The throttler's keys name the route and the throttler. */
  readonly #limiters = new Map<string, RateLimiter>();
  readonly #response = new CurrentResponse();
  /** Made for the first listener. Until then each limiter warns of an outage itself. */
  #events: MergedEvents | undefined;

  constructor(options?: SlidingStorageOptions) {
    this.#options = withBoundedWait(fields('options', options, OPTIONS));
    // Bad options should fail at boot, not at the first request.
    this.#limiterFor(1000, 0);
    patchGuardsOf(this);
  }

  async increment(
    key: string,
    ttl: number,
    limit: number,
    blockDuration: number,
    _throttler: string,
  ): Promise<StorageRecord> {
    // Older versions pass only the first two, and would never deny.
    if (limit === undefined && blockDuration === undefined) throw oldThrottler();
    // No hit outlasts such a window, so there is nothing to count.
    if (ttl <= 0) return { totalHits: 1, timeToExpire: 0, isBlocked: limit < 1, timeToBlockExpire: 0 };
    const limiter = this.#limiterFor(ttl, blockDuration);
    const decision = await limiter.consume(key, { limit: hostLimit(limit) });
    if (isOutageDenial(limiter, decision)) {
      // Nest drops an error's headers.
      this.#response.setHeaders(OUTAGE_HEADERS);
      throw outageError();
    }
    const { allowed, resetMs, retryAfterMs } = decision;
    return {
      totalHits: allowed ? Math.max(1, hostCount(decision)) : sustainedLimitOf(decision) + 1,
      timeToExpire: seconds(resetMs),
      isBlocked: !allowed,
      timeToBlockExpire: seconds(Number.isFinite(retryAfterMs) ? retryAfterMs : limiter.windowInMs),
    };
  }

  /** The totals of all throttlers and routes. */
  stats(): Stats {
    const [total, ...others] = Array.from(this.#limiters.values(), (limiter) => limiter.stats());
    for (const stats of others) {
      for (const field of Object.keys(stats) as (keyof Stats)[]) total[field] += stats[field];
    }
    return total;
  }

  on<Name extends keyof Events>(event: Name, listener: Events[Name]): this {
    this.#watched().add(event, listener, false);
    return this;
  }

  once<Name extends keyof Events>(event: Name, listener: Events[Name]): this {
    this.#watched().add(event, listener, true);
    return this;
  }

  off<Name extends keyof Events>(event: Name, listener: Events[Name]): this {
    this.#events?.remove(event, listener);
    return this;
  }

  removeListener<Name extends keyof Events>(event: Name, listener: Events[Name]): this {
    return this.off(event, listener);
  }

  onModuleInit(): void {
    if (this.#options.onStoreError === 'deny') this.#response.follow();
  }

  async onApplicationShutdown(): Promise<void> {
    this.#response.stop();
    await Promise.all(Array.from(this.#limiters.values(), (limiter) => limiter.close()));
  }

  #watched(): MergedEvents {
    if (this.#events === undefined) {
      this.#events = new MergedEvents();
      for (const limiter of this.#limiters.values()) this.#events.watch(limiter);
    }
    return this.#events;
  }

  #limiterFor(ttl: number, blockDuration: number): RateLimiter {
    const timing = `${ttl}/${blockDuration}`;
    let limiter = this.#limiters.get(timing);
    // Test suites start app after app with one storage.
    if (limiter === undefined || mountOf(limiter).isClosed) {
      const { name = 'nestjs' } = this.#options;
      limiter = new Limiter(0, hostSeconds(ttl), {
        ...this.#options,
        name,
        blockInSeconds: blockDuration > 0 ? hostSeconds(blockDuration) : 0,
      });
      this.#limiters.set(timing, limiter);
      this.#events?.watch(limiter);
    }
    return limiter;
  }
}
