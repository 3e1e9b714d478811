// Orders for lots that can wait a moment. They are sent together, since Redis pays far more for a command
// than for one more call in it.

import type { Timers } from '../../common/timers';
import type { DecisionRequest } from '../../model/request';
import type { Stock } from './stock';

/** A quarter of the time that a lot has left when the next is ordered. */
const SHARE_OF_LIFE = 1 / 32;
const MAX_DELAY_MS = 50;

export class Orders {
  readonly #requests = new Map<Stock, DecisionRequest>();
  readonly #timers: Timers;
  readonly #delayMs: number;
  readonly #fill: (stock: Stock, request: DecisionRequest) => void;
  #isRoundDue = false;

  constructor(timers: Timers, prefetchMs: number, fill: (stock: Stock, request: DecisionRequest) => void) {
    this.#timers = timers;
    this.#delayMs = Math.min(prefetchMs * SHARE_OF_LIFE, MAX_DELAY_MS);
    this.#fill = fill;
  }

  place(stock: Stock, request: DecisionRequest): void {
    this.#requests.set(stock, request);
    if (this.#isRoundDue) return;
    this.#isRoundDue = true;
    this.#timers.unrefTimeout(this.#delayMs, () => {
      this.#isRoundDue = false;
      for (const [waiting, own] of this.#requests) this.#fill(waiting, own);
      this.#requests.clear();
    });
  }

  /** Returns whether there was one. */
  cancel(stock: Stock): boolean {
    return this.#requests.delete(stock);
  }
}
