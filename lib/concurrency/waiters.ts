// `wait`: a line for each id that has waiters. Only its front asks the store.

import { closed, RateLimiterError } from '../common/errors';
import { whenAborted } from '../limiter/aborts';
import type { Permit } from './permit';
import type { PermitStore } from './store';

/** Another process's release is found by asking, less often the longer nothing comes free. */
const [FIRST_PAUSE_MS, LONGEST_PAUSE_MS] = [20, 500];

interface Waiter {
  readonly limit: number;
  admit(permit: Permit): void;
  dismiss(error: unknown): void;
}

class Line {
  readonly waiters = new Set<Waiter>();
  #isAsking = false;
  #wasWoken = false;
  #pauseMs = FIRST_PAUSE_MS;
  #cancelSleep: (() => void) | undefined;

  constructor(
    readonly id: string,
    readonly store: PermitStore,
    readonly onEmpty: () => void,
  ) {}

  get #front(): Waiter | undefined {
    return this.waiters.values().next().value;
  }

  leave(waiter: Waiter): void {
    const wasFront = waiter === this.#front;
    this.waiters.delete(waiter);
    // A higher limit may fit where the one that left did not.
    if (wasFront && (this.#front?.limit ?? Infinity) > waiter.limit) this.wake();
  }

  async wake(): Promise<void> {
    this.#wasWoken = true;
    if (this.#isAsking) return;
    this.#isAsking = true;
    this.#cancelSleep?.();
    for (let room = 1; this.#front && (room > 0 || this.#wasWoken); ) {
      this.#wasWoken = false;
      room = await this.#ask(this.#front.limit, Math.max(1, room));
    }
    this.#isAsking = false;
    if (!this.#front) return this.onEmpty();
    // At random, so that processes do not ask in step.
    this.#cancelSleep = this.store.sleep(this.#pauseMs * (1 - Math.random() / 2), () => this.wake());
    this.#pauseMs = Math.min(2 * this.#pauseMs, LONGEST_PAUSE_MS);
  }

  /** Asks for up to `most` waiters in a row that have this limit. Gives how many to ask for next. */
  async #ask(limit: number, most: number): Promise<number> {
    const tries = [];
    for (const waiter of this.waiters) {
      if (waiter.limit !== limit || tries.length === most) break;
      tries.push(this.store.acquire(this.id, limit));
    }
    let room = 0;
    for (const outcome of await Promise.allSettled(tries)) {
      // Whoever is first by now, since waiters may have left.
      const waiter = this.#front?.limit === limit ? this.#front : undefined;
      if (outcome.status === 'rejected') {
        waiter?.dismiss(outcome.reason);
        room = this.waiters.size;
      } else if (outcome.value.allowed) {
        if (waiter) waiter.admit(outcome.value);
        else outcome.value.release();
        room = Math.max(1, outcome.value.limit - outcome.value.count);
        this.#pauseMs = FIRST_PAUSE_MS;
      } else {
        room = 0;
      }
    }
    return room;
  }
}

export class Waiters {
  count = 0;
  readonly #lines = new Map<string, Line>();

  constructor(
    readonly store: PermitStore,
    readonly maxWaiters: number,
  ) {}

  join(id: string, limit: number, signal: AbortSignal | undefined): Promise<Permit> {
    if (limit === 0) throw new RateLimiterError('COST_EXCEEDS_LIMIT', 'a permit can never fit a limit of 0');
    const line = this.#lines.get(id) ?? new Line(id, this.store, () => this.#lines.delete(id));
    if (line.waiters.size >= this.maxWaiters) {
      const message = `${this.maxWaiters} calls already wait for this id, which is maxWaiters`;
      throw new RateLimiterError('QUEUE_FULL', message);
    }
    this.#lines.set(id, line);
    return new Promise((resolve, reject) => {
      const leaving =
        <Value>(settle: (value: Value) => void) =>
        (value: Value) => {
          this.count--;
          stopWatching?.();
          line.leave(waiter);
          settle(value);
        };
      const waiter: Waiter = { limit, admit: leaving(resolve), dismiss: leaving(reject) };
      const stopWatching = signal && whenAborted(signal, waiter.dismiss);
      this.count++;
      if (line.waiters.add(waiter).size === 1) line.wake();
    });
  }

  wake(id: string): void {
    this.#lines.get(id)?.wake();
  }

  close(): void {
    for (const { waiters } of this.#lines.values())
      for (const waiter of [...waiters].reverse()) waiter.dismiss(closed());
  }
}
