import type { Warnings } from '../common/warnings';
import { WeakValues } from '../common/weak';
import type { Observers } from '../limiter/observers';
import type { Platform } from '../platform/platform';
import type { RateLimiterError } from '../public';
import type { Backend, MaybePromise } from '../store/store';
import type { Permit } from './permit';
import type { Settings } from './settings';

export interface PermitStore extends Pick<Backend, 'counts' | 'shareWithin'> {
  acquire(id: string, limit: number): MaybePromise<Permit>;
  /** Calls `wake` when a permit may have come free unseen, and returns a function that cancels it. */
  sleep(ms: number, wake: () => void): () => void;
  ready(): unknown;
  /** Ends every hold. */
  close(): unknown;
  gauges(): { held: number; pending: number; storeErrors: number };
}

/** What a limiter shares with its store. */
export interface PermitContext {
  readonly platform: Platform;
  readonly policy: Settings;
  readonly warnings: Warnings;
  readonly observers: Pick<Observers, 'degraded' | 'recovered'>;
  /** A permit of this process has ended. */
  onFree(id: string): void;
  onLost(id: string, reason: RateLimiterError): void;
}

/** How many permits this process holds of each id. */
class Counts {
  readonly #byId = new Map<string, number>();

  of(id: string): number {
    return this.#byId.get(id) ?? 0;
  }

  add(id: string, change: number): void {
    const count = this.of(id) + change;
    if (count > 0) this.#byId.set(id, count);
    else this.#byId.delete(id);
  }
}

/** What a process's limiters share if they share permits. */
export class Siblings {
  readonly counts = new Counts();
  readonly contexts = new WeakValues<unknown, PermitContext>();
  hasWarned = false;

  free(id: string): void {
    this.counts.add(id, -1);
    for (const { onFree } of this.contexts.values()) onFree(id);
  }

  /** The timer that renews a permit keeps this alive already. */
  keep(): void {}
}
