// Keeps Redis and Node working at the same time behind a client that writes once a turn.
//
// Such a client sends all batches in one write, and Redis answers them in one, so each side idles while the
// other works. To overlap them, we hold back half of the replies until the other half's new calls have left.

import type { Timers } from '../../common/timers';

/** With fewer batches in flight, the overlap is not worth the delay. */
const MIN_IN_FLIGHT = 3;

export class ReplyPacer {
  readonly #timers: Timers;
  /** How many more replies pass in this turn. */
  #allowance = 0;
  #written: Promise<void> | undefined;

  constructor(timers: Timers) {
    this.#timers = timers;
  }

  /** What a reply must wait for, if anything. */
  hold(inFlight: number): Promise<void> | undefined {
    if (this.#written) return this.#allowance-- > 0 ? undefined : this.#written;
    if (inFlight < MIN_IN_FLIGHT) return undefined;
    this.#allowance = Math.floor(inFlight / 2) - 1;
    const { nextTurn } = this.#timers;
    // Two turns, since the client has yet to schedule its write.
    this.#written = new Promise<void>((resolve) => nextTurn(() => nextTurn(resolve))).then(() => {
      this.#written = undefined;
    });
    return undefined;
  }
}
