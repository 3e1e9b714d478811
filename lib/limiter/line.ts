// One id's waiters, first come first served. As many ask the store at once as its last answer had room for.

import { MAX_DELAY_MS } from '../common/timers';
import type { MaybePromise } from '../store/store';

/** Leaves the connection's queue to other calls too. */
const MAX_ASKING = 4096;

/** What a waiter needs room for. */
export interface Demand {
  readonly cost: number;
  readonly limits: readonly number[];
}

/** What a limiter does for its lines. An answer is a decision or a permit. */
export interface LineSource<Asked, Answer> {
  ask(id: string, request: Asked): MaybePromise<Answer>;
  /** Undoes an admission that no waiter can use. */
  giveBack(answer: Answer): Promise<unknown>;
  /** The highest cost that can ever fit, as far as the request shows. */
  mostCost(request: Asked): number;
  /** For each of the request's limits, how much of it is taken after an admission. */
  countsOf(answer: Answer, request: Asked): number[];
  /** How long to sleep after a denial. `sleeps` counts the line's since it last admitted a waiter. Throws if no sleep would help. */
  pauseMs(denial: Answer, tripMs: number, sleeps: number): number;
  /** Calls `wake` after `ms`, and returns a function that cancels it. */
  sleep(ms: number, wake: () => void): () => void;
  now(): number;
}

export interface Waiter<Asked, Answer> {
  readonly request: Asked;
  readonly admit: (answer: Answer) => void;
  readonly dismiss: (error: unknown) => void;
  isInLine?: boolean;
  previous?: Waiter<Asked, Answer> | undefined;
  next?: Waiter<Asked, Answer> | undefined;
}

export class Line<Asked extends Demand, Answer extends { readonly allowed: boolean }> {
  length = 0;
  readonly #source: LineSource<Asked, Answer>;
  readonly #onIdle: () => void;
  #first: Waiter<Asked, Answer> | undefined;
  #last: Waiter<Asked, Answer> | undefined;
  /** The first waiter that has not asked. */
  #unsent: Waiter<Asked, Answer> | undefined;
  #asking = 0;
  #askingUnits = 0;
  #sleeps = 0;
  /** While this is set, nobody asks, and nobody behind its waiter gets in. */
  #denial:
    | { readonly waiter: Waiter<Asked, Answer>; readonly sleepMs: number; cancelSleep?: () => void }
    | undefined;
  /** Room may have come since the calls in flight were decided. */
  #wasWoken = false;

  /** `counts` are those of the id's last admission. */
  constructor(
    source: LineSource<Asked, Answer>,
    readonly id: string,
    public counts: readonly number[] | undefined,
    onIdle: () => void,
  ) {
    this.#source = source;
    this.#onIdle = onIdle;
  }

  join(waiter: Waiter<Asked, Answer>): void {
    [waiter.isInLine, waiter.previous] = [true, this.#last];
    if (this.#last) this.#last.next = waiter;
    this.#last = waiter;
    this.#first ??= waiter;
    this.#unsent ??= waiter;
    this.length++;
    this.#advance();
  }

  leave(waiter: Waiter<Asked, Answer>, error: unknown): void {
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

  #remove(waiter: Waiter<Asked, Answer>): void {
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
      denial.cancelSleep ??= this.#source.sleep(denial.sleepMs, () => this.wake());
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
    if (this.length + this.#asking === 0) this.#onIdle();
  }

  #hasRoom({ cost, limits }: Demand): boolean {
    const fits = (count: number, index: number) => count + this.#askingUnits + cost <= limits[index];
    return this.#asking < MAX_ASKING && this.counts?.every(fits) === true;
  }

  async #ask(waiter: Waiter<Asked, Answer>): Promise<void> {
    const source = this.#source;
    const sentAt = source.now();
    this.#asking++;
    this.#askingUnits += waiter.request.cost;
    try {
      const answer = await this.#decide(waiter.request);
      if (!answer.allowed) {
        this.#denial ??= {
          waiter,
          sleepMs: Math.min(source.pauseMs(answer, source.now() - sentAt, this.#sleeps++), MAX_DELAY_MS),
        };
      } else if (waiter.isInLine && !this.#denial) {
        [this.counts, this.#sleeps] = [source.countsOf(answer, waiter.request), 0];
        this.#remove(waiter);
        waiter.admit(answer);
      } else {
        await source.giveBack(answer);
      }
    } catch (error) {
      this.leave(waiter, error);
    }
    this.#asking--;
    this.#askingUnits -= waiter.request.cost;
    this.#advance();
  }

  /** A store in memory throws at once, which must not end `#ask` in the middle of `#advance`. */
  #decide(request: Asked): MaybePromise<Answer> {
    try {
      return this.#source.ask(this.id, request);
    } catch (error) {
      return Promise.reject(error);
    }
  }
}
