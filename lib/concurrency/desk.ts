import type { Timers } from '../common/timers';
import type { Desk } from '../limiter/waiting/line';
import type { MaybePromise } from '../store/store';
import { Permit } from './permit';
import type { PermitStore } from './store';

/** Another process's release is found by asking, less often the longer nothing comes free. */
const [FIRST_PAUSE_MS, PAUSE_GROWTH, LONGEST_PAUSE_MS] = [20, 1.125, 500];
const ONE_PERMIT = [1];

/** Nothing says when a permit is due, so a line holds its place from its second try on. */
export class PermitDesk implements Desk<undefined, Permit> {
  readonly sleep: PermitStore['sleep'];
  readonly now: () => number;
  readonly #store: PermitStore;
  readonly #id: string;
  readonly #limit: number;
  #ticket: number | undefined;
  #mayHoldPlace = false;
  #sleeps = 0;

  constructor(store: PermitStore, id: string, limit: number, timers: Timers) {
    this.#store = store;
    this.#id = id;
    this.#limit = limit;
    this.sleep = store.sleep;
    this.now = timers.now;
  }

  ask(): MaybePromise<Permit> {
    this.#mayHoldPlace ||= this.#ticket !== undefined;
    return this.#store.acquire(this.#id, this.#limit, this.#ticket);
  }

  isAllowed({ allowed }: Permit): boolean {
    return allowed;
  }

  costsOf(): readonly number[] {
    return ONE_PERMIT;
  }

  admitted({ count }: Permit): number[] {
    [this.#ticket, this.#mayHoldPlace, this.#sleeps] = [undefined, false, 0];
    return [this.#limit - count];
  }

  denied(_: undefined, denial: Permit): number {
    this.#ticket ??= Permit.ticketOf(denial);
    // Partly at random, so that processes do not ask in step.
    return (
      Math.min(FIRST_PAUSE_MS * PAUSE_GROWTH ** this.#sleeps++, LONGEST_PAUSE_MS) * (1 - Math.random() / 2)
    );
  }

  giveBack(_: undefined, permit: Permit): Promise<void> {
    return permit.release();
  }

  leave(): void {
    if (this.#mayHoldPlace) this.#store.leavePlace(this.#id, this.#ticket as number);
  }
}
