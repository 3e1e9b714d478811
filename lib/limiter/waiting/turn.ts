// Works out from a waiter's denials on which of its limits it should hold the place. A place keeps all others
// out, so it is held only by a waiter that others have overtaken, and only where that brings its turn nearer.

import { chargeOf } from '../../model/decision';
import { PLACE_RENEWAL_MS } from '../../model/place';
import type { Decision } from '../../public';
import type { Member } from '../group';

/** How long a limit is at first kept for a waiter that another limit still holds up. */
const firstPatienceMs = (longestMs: number) => Math.min(longestMs / 16, 1000);

export class Turn {
  /** The store's time at the first denial. */
  readonly ticket: number;
  /** For each limit, whether to hold its place. */
  wanted: readonly boolean[] = [];
  #isOvertaken = false;
  #asked: readonly Member[] | undefined;
  /** The time that the store last named for this waiter. */
  #dueAt = 0;
  readonly #hasDenied: boolean[] = [];
  #slowest: number | undefined;
  #patience = 1;

  constructor([first]: readonly Decision[]) {
    this.ticket = chargeOf(first).hitTime;
  }

  /** `asked` tells the line's first waiter from the one before it, whose ticket it takes over. */
  note(asked: readonly Member[], decisions: readonly Decision[]): void {
    const waits = decisions.map(({ retryAfterMs }) => retryAfterMs);
    const waitMs = Math.max(...waits);
    const slowest = waits.indexOf(waitMs);
    const dueAt = chargeOf(decisions[slowest]).hitTime + waitMs;
    this.#isOvertaken ||= asked === this.#asked && dueAt > this.#dueAt;
    [this.#asked, this.#dueAt] = [asked, dueAt];
    // Otherwise two limits could take turns to deny it for good.
    if (this.#isOvertaken && slowest !== this.#slowest) this.#patience *= 2;
    this.#slowest = slowest;

    this.wanted = asked.map(({ request: { policy, calendar, cost } }, index) => {
      this.#hasDenied[index] ||= waits[index] > 0;
      if (!this.#hasDenied[index] || cost === 0) return false;
      // A quota's room comes all at once, and a waiter that missed it would lose a whole period.
      if (calendar) return waitMs <= PLACE_RENEWAL_MS;
      return this.#isOvertaken && waitMs - waits[index] <= this.#patience * firstPatienceMs(policy.longestMs);
    });
  }
}
