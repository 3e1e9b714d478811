import { WeakValues } from '../common/weak';
import type { RateLimiterError } from '../public';
import type { Backend } from '../store/backend';
import type { MaybePromise, StoreContext } from '../store/store';
import type { Permit } from './permit';
import type { Settings } from './settings';

export interface PermitStore extends Pick<Backend, 'counts' | 'shareWithin'> {
  /** With a waiter's ticket, a denial holds the id's place. */
  acquire(id: string, limit: number, ticket?: number): MaybePromise<Permit>;
  leavePlace(id: string, ticket: number): void;
  /** Calls `wake` when a permit may have come free unseen, and returns a function that cancels it. */
  sleep(ms: number, wake: () => void): () => void;
  ready(): unknown;
  /** Ends every hold. */
  close(): unknown;
  gauges(): { held: number; pending: number; storeErrors: number };
}

/** What a limiter shares with its store. */
export interface PermitContext extends StoreContext {
  readonly policy: Settings;
  /** A permit of this process has ended. */
  onFree(id: string): void;
  onLost(id: string, reason: RateLimiterError): void;
}

/** What the limiters of one process have in common if they share permits. */
export class Siblings {
  readonly contexts = new WeakValues<unknown, PermitContext>();
  hasWarned = false;
  /** The places of waiters, if the permits are in memory. `lua/rules/permits.lua` has those in Redis. */
  readonly places = new Map<string, { readonly ticket: number; readonly limit: number }>();
  /** In memory, tickets are numbered, since a test may have stopped the clock. */
  nextTicket = 0;
  readonly #counts = new Map<string, number>();

  /** How many permits of the id this process holds. */
  countOf(id: string): number {
    return this.#counts.get(id) ?? 0;
  }

  take(id: string): void {
    this.#counts.set(id, this.countOf(id) + 1);
  }

  free(id: string): void {
    if (this.countOf(id) > 1) this.#counts.set(id, this.countOf(id) - 1);
    else this.#counts.delete(id);
    this.wake(id);
  }

  wake(id: string): void {
    for (const { onFree } of this.contexts.values()) onFree(id);
  }

  /** There is nothing to do, since the timer that renews a permit keeps this alive. */
  keep(): void {}
}
