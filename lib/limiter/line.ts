// One id's waiters, first come first served. As many ask the store at once as its last answer had room for.

import type { Timers } from '../common/timers';
import type { Request } from '../model/request';
import type { Decision } from '../public';
import type { Backend } from '../store/store';

/** A longer delay overflows a timer, which then fires at once. */
const MAX_SLEEP_MS = 2 ** 31 - 1;
/** Nothing tells a line of another process's refund, settlement or reset. */
const MAX_SLEEP_ON_REDIS_MS = 5000;
/** Leaves the connection's queue to other calls too. */
const MAX_ASKING = 4096;

export interface Waiter {
  readonly request: Request;
  readonly admit: (decision: Decision) => void;
  readonly dismiss: (error: unknown) => void;
  isInLine: boolean;
  previous: Waiter | undefined;
  next: Waiter | undefined;
}

export interface LineContext {
  readonly backend: Backend;
  readonly timers: Timers;
  giveBack(decision: Decision): Promise<unknown>;
  onIdle(line: Line): void;
}

export class Line {
  length = 0;
  readonly #context: LineContext;
  #first: Waiter | undefined;
  #last: Waiter | undefined;
  /** The first that has not asked. */
  #unsent: Waiter | undefined;
  #asking = 0;
  #askingUnits = 0;
  /** While this is set, nobody asks, and nobody behind its waiter gets in. */
  #denial: { readonly waiter: Waiter; readonly sleepMs: number; cancelSleep?: () => void } | undefined;
  /** Room may have come since the calls in flight were decided. */
  #wasWoken = false;

  /** `counts` are each window's, as of the id's last admission. */
  constructor(
    context: LineContext,
    readonly id: string,
    public counts: readonly number[] | undefined,
  ) {
    this.#context = context;
  }

  join(waiter: Waiter): void {
    [waiter.isInLine, waiter.previous] = [true, this.#last];
    if (this.#last) this.#last.next = waiter;
    this.#last = waiter;
    this.#first ??= waiter;
    this.#unsent ??= waiter;
    this.length++;
    this.#advance();
  }

  leave(waiter: Waiter, error: unknown): void {
    if (!waiter.isInLine) return;
    this.#remove(waiter);
    waiter.dismiss(error);
    this.#advance();
  }

  dismissAll(error: unknown): void {
    this.#unsent = undefined;
    while (this.#last) this.leave(this.#last, error);
  }

  wake(): void {
    this.#wasWoken = true;
    this.#advance();
  }

  #remove(waiter: Waiter): void {
    const { previous, next } = waiter;
    if (previous) previous.next = next;
    else this.#first = next;
    if (next) next.previous = previous;
    else this.#last = previous;
    if (this.#unsent === waiter) this.#unsent = next;
    waiter.isInLine = false;
    this.length--;
  }

  #advance(): void {
    const denial = this.#denial;
    if (denial && this.#asking > 0) return;
    if (denial?.waiter.isInLine && !this.#wasWoken) {
      denial.cancelSleep ??= this.#context.backend.sleep(denial.sleepMs, () => this.wake());
      return;
    }
    denial?.cancelSleep?.();
    if (denial) [this.#denial, this.#unsent, this.counts] = [undefined, this.#first, undefined];
    if (this.#asking === 0) this.#wasWoken = false;
    while (this.#unsent && (this.#asking === 0 || this.#hasRoom(this.#unsent.request))) {
      const waiter = this.#unsent;
      this.#unsent = waiter.next;
      void this.#ask(waiter);
    }
    if (this.length + this.#asking === 0) this.#context.onIdle(this);
  }

  #hasRoom({ cost, limits }: Request): boolean {
    const fits = (count: number, index: number) => count + this.#askingUnits + cost <= limits[index];
    return this.#asking < MAX_ASKING && this.counts?.every(fits) === true;
  }

  async #ask(waiter: Waiter): Promise<void> {
    const { backend, timers, giveBack } = this.#context;
    const sentAt = timers.now();
    this.#asking++;
    this.#askingUnits += waiter.request.cost;
    try {
      const decision = await this.#decide(waiter.request);
      if (!decision.allowed) {
        // The wait was measured half a round trip ago, and the next try takes the other half to arrive.
        const tripMs = !backend.redis || decision.degraded ? 0 : Math.floor(timers.now() - sentAt);
        const mostMs = backend.counts === undefined ? MAX_SLEEP_MS : MAX_SLEEP_ON_REDIS_MS;
        this.#denial ??= { waiter, sleepMs: Math.min(Math.max(0, decision.retryAfterMs - tripMs), mostMs) };
      } else if (waiter.isInLine && !this.#denial) {
        this.counts = decision.windows.map(({ count }) => count);
        this.#remove(waiter);
        waiter.admit(decision);
      } else {
        await giveBack(decision);
      }
    } catch (error) {
      this.leave(waiter, error);
    }
    this.#asking--;
    this.#askingUnits -= waiter.request.cost;
    this.#advance();
  }

  /** A store in memory throws at once, which must not end `#ask` in the middle of `#advance`. */
  #decide(request: Request): Decision | Promise<Decision> {
    try {
      return this.#context.backend.store.decide(this.id, request);
    } catch (error) {
      return Promise.reject(error);
    }
  }
}
