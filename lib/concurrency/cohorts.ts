// Spreads the work on many leases over time, so that no turn of the event loop has much of it.
//
// Leases are kept in cohorts that each fill one command. A cohort has one timer, and renews at a point in
// the period of its own.

import type { Timers } from '../common/timers';
import { MAX_CALLS } from '../protocol/calls';

/** This many cohorts take a few milliseconds. */
const COHORTS_PER_TURN = 4;

export class Cohort<Member> {
  readonly members = new Set<Member>();
  /** When its timer is due. */
  wakeAt = Number.POSITIVE_INFINITY;

  constructor(public renewAt: number) {}
}

/** Does what is due for a member, and returns when its next work is, apart from the cohort's renewal. */
type Visit<Member> = (member: Member, now: number, isRenewalDue: boolean) => number;

export class Cohorts<Member> {
  readonly #timers: Timers;
  readonly #periodMs: number;
  readonly #visit: Visit<Member>;
  readonly #all = new Set<Cohort<Member>>();
  readonly #withRoom = new Set<Cohort<Member>>();
  /** The cohorts that await their turn. */
  readonly #due = new Set<Cohort<Member>>();
  #isVisiting = false;

  constructor(timers: Timers, periodMs: number, visit: Visit<Member>) {
    this.#timers = timers;
    this.#periodMs = periodMs;
    this.#visit = visit;
  }

  add(member: Member): Cohort<Member> {
    const [cohort = this.#open()] = this.#withRoom;
    if (cohort.members.add(member).size === MAX_CALLS) this.#withRoom.delete(cohort);
    return cohort;
  }

  remove(member: Member, cohort: Cohort<Member>): void {
    cohort.members.delete(member);
    this.#withRoom.add(cohort);
  }

  /** All members, in parts that each suit one turn. */
  *inParts(): Generator<Member[]> {
    const all = [...this.#all];
    while (all.length > 0) yield all.splice(0, COHORTS_PER_TURN).flatMap(({ members }) => [...members]);
  }

  /** Makes sure that the cohort is visited by this time. */
  wake(cohort: Cohort<Member>, at: number): void {
    if (at >= cohort.wakeAt) return;
    cohort.wakeAt = at;
    this.#timers.unrefTimeout(Math.max(1, Math.ceil(at - this.#timers.now())), () => {
      if (cohort.wakeAt !== at) return;
      this.#due.add(cohort);
      if (!this.#isVisiting) this.#visitSoon();
    });
  }

  #open(): Cohort<Member> {
    const delayMs = this.#periodMs * (this.#all.size === 0 ? 1 : Math.random());
    const cohort = new Cohort<Member>(this.#timers.now() + delayMs);
    this.#all.add(cohort);
    this.#withRoom.add(cohort);
    this.wake(cohort, cohort.renewAt);
    return cohort;
  }

  #visitSoon(): void {
    this.#isVisiting = true;
    this.#timers.nextTurn(() => {
      for (const cohort of [...this.#due].slice(0, COHORTS_PER_TURN)) this.#visitAll(cohort);
      this.#isVisiting = false;
      if (this.#due.size > 0) this.#visitSoon();
    });
  }

  #visitAll(cohort: Cohort<Member>): void {
    this.#due.delete(cohort);
    cohort.wakeAt = Number.POSITIVE_INFINITY;
    // An empty cohort stays until now, or each brief permit of an idle limiter would start a timer.
    if (cohort.members.size === 0) {
      this.#all.delete(cohort);
      this.#withRoom.delete(cohort);
      return;
    }
    const now = this.#timers.now();
    const isRenewalDue = now >= cohort.renewAt;
    // Whole periods, or cohorts that one stall has delayed would stay together.
    while (cohort.renewAt <= now) cohort.renewAt += this.#periodMs;
    let next = cohort.renewAt;
    for (const member of [...cohort.members]) next = Math.min(next, this.#visit(member, now, isRenewalDue));
    this.wake(cohort, next);
  }
}
