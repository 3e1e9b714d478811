// The waiters for one set of limits: by priority, then first come first served. As many ask the store at once
// as its last answer had room for.

import { MAX_DELAY_MS } from '../../common/timers';
import type { MaybePromise } from '../../store/store';
import { Heap, type Ranked } from './heap';

/** Leaves the connection's queue to other calls too. */
const MAX_ASKING = 4096;

/** What a line stands in front of. It asks the store, and looks after the line's place there. */
export interface Desk<Asked, Answer> {
  ask(asked: Asked): MaybePromise<Answer>;
  isAllowed(answer: Answer): boolean;
  /** What the waiter takes of each of the line's limits. */
  costsOf(asked: Asked): readonly number[];
  /** Takes note of an admission, and returns what is left of each limit. */
  admitted(answer: Answer): readonly number[];
  /** Takes note of the first waiter's denial, and returns how long to sleep. Throws if no sleep would help. */
  denied(asked: Asked, denial: Answer, tripMs: number): number;
  /** Undoes an admission that no waiter can use. */
  giveBack(asked: Asked, answer: Answer): Promise<unknown>;
  /** The line has emptied, and is not used again. */
  leave(): void;
  /** Calls `wake` after `ms`, and returns a function that cancels it. */
  sleep(ms: number, wake: () => void): () => void;
  now(): number;
}

export interface Waiter<Asked, Answer> extends Ranked {
  readonly asked: Asked;
  readonly admit: (answer: Answer) => void;
  readonly dismiss: (error: unknown) => void;
  isInLine: boolean;
}

export class Line<Asked, Answer> {
  readonly #desk: Desk<Asked, Answer>;
  readonly #onIdle: () => void;
  /** Each waiter is in one of these two. */
  readonly #unsent = new Heap<Waiter<Asked, Answer>>();
  readonly #asking = new Set<Waiter<Asked, Answer>>();
  /** What those that are asking would take of each limit. */
  readonly #askedUnits: number[] = [];
  /** While this is set, nobody asks, and nobody behind its waiter gets in. */
  #denial:
    | { readonly waiter: Waiter<Asked, Answer>; readonly sleepMs: number; cancelSleep?: () => void }
    | undefined;
  /** Room may have come since the calls in flight were decided. */
  #wasWoken = false;
  #isOver = false;

  /** `room` is what the last admission left of each limit. */
  constructor(
    desk: Desk<Asked, Answer>,
    public room: readonly number[] | undefined,
    onIdle: () => void,
  ) {
    this.#desk = desk;
    this.#onIdle = onIdle;
  }

  join(waiter: Waiter<Asked, Answer>): void {
    this.#unsent.add(waiter);
    this.#advance();
  }

  leave(waiter: Waiter<Asked, Answer>, error: unknown): void {
    if (!waiter.isInLine) return;
    this.#dismiss(waiter, error);
    this.#advance();
  }

  dismissAll(error: unknown): void {
    for (const waiter of [...this.#asking, ...this.#unsent.items]) this.#dismiss(waiter, error);
    this.#advance();
  }

  wake(): void {
    this.#wasWoken = true;
    this.#advance();
  }

  #dismiss(waiter: Waiter<Asked, Answer>, error: unknown): void {
    if (!waiter.isInLine) return;
    waiter.isInLine = false;
    this.#unsent.remove(waiter);
    waiter.dismiss(error);
  }

  #advance(): void {
    const denial = this.#denial;
    if (this.#isOver || (denial && this.#asking.size > 0)) return;
    if (denial && denial.waiter === this.#unsent.first && !this.#wasWoken) {
      denial.cancelSleep ??= this.#desk.sleep(denial.sleepMs, () => this.wake());
      return;
    }
    denial?.cancelSleep?.();
    if (denial) [this.#denial, this.room] = [undefined, undefined];
    if (this.#asking.size === 0) this.#wasWoken = false;
    for (let next = this.#unsent.first; next; next = this.#unsent.first) {
      const costs = this.#desk.costsOf(next.asked);
      if (this.#asking.size > 0 && !this.#hasRoom(costs)) return;
      void this.#ask(next, costs);
    }
    if (this.#asking.size > 0) return;
    this.#isOver = true;
    this.#onIdle();
    this.#desk.leave();
  }

  #hasRoom(costs: readonly number[]): boolean {
    const fits = (room: number, index: number) => this.#askedUnits[index] + costs[index] <= room;
    return this.#asking.size < MAX_ASKING && this.room?.every(fits) === true;
  }

  async #ask(waiter: Waiter<Asked, Answer>, costs: readonly number[]): Promise<void> {
    const desk = this.#desk;
    const sentAt = desk.now();
    this.#unsent.remove(waiter);
    this.#asking.add(waiter);
    this.#count(costs, 1);
    try {
      const answer = await this.#decide(waiter.asked);
      if (!desk.isAllowed(answer)) {
        this.#denial ??= {
          waiter,
          sleepMs: Math.min(desk.denied(waiter.asked, answer, desk.now() - sentAt), MAX_DELAY_MS),
        };
      } else if (waiter.isInLine && !this.#denial) {
        this.room = desk.admitted(answer);
        waiter.isInLine = false;
        waiter.admit(answer);
      } else {
        await desk.giveBack(waiter.asked, answer);
      }
    } catch (error) {
      this.#dismiss(waiter, error);
    }
    this.#asking.delete(waiter);
    this.#count(costs, -1);
    if (waiter.isInLine) this.#unsent.add(waiter);
    this.#advance();
  }

  #count(costs: readonly number[], sign: number): void {
    for (const [index, cost] of costs.entries())
      this.#askedUnits[index] = (this.#askedUnits[index] ?? 0) + sign * cost;
  }

  /** A store in memory throws at once, which must not end `#ask` in the middle of `#advance`. */
  #decide(asked: Asked): MaybePromise<Answer> {
    try {
      return this.#desk.ask(asked);
    } catch (error) {
      return Promise.reject(error);
    }
  }
}
