// Keeps replies from starving the event loop. Node delivers up to 1,000 reports of the addon in a row, for as long as
// they keep coming. They do if each one's callers send new calls and then work until the next reply is there.

import type { Timers } from '../common/timers';

const SLICE_MS = 5;

export class TurnKeeper {
  readonly #timers: Timers;
  /** It is pending from `#askedAt` until the event loop has turned. */
  #turn: Promise<void> | undefined;
  #askedAt = Number.NEGATIVE_INFINITY;
  #hasHeard = false;

  constructor(timers: Timers) {
    this.#timers = timers;
  }

  noteReport(): void {
    this.#hasHeard = true;
  }

  /** What calls made at `now` must wait for, if reports have held the loop for too long. */
  overdueTurn(now: number): Promise<void> | undefined {
    if (now - this.#askedAt < SLICE_MS) return undefined;
    // With no report, it is the app's own code that runs long, and Redis may as well work meanwhile.
    if (this.#turn) return this.#hasHeard ? this.#turn : undefined;
    this.#askedAt = now;
    this.#hasHeard = false;
    this.#turn = new Promise((resolve) =>
      this.#timers.nextTurn(() => {
        this.#turn = undefined;
        resolve();
      }),
    );
    return undefined;
  }
}
