// One key of a `limitedFetch`. A call is announced to the fleet first, and goes if it fits with all that were
// announced before it. So two processes never both take the last room.

import { Chore } from '../common/chore';
import type { PendingCount } from '../common/pending-count';
import type { Timers } from '../common/timers';
import { randomUuid } from '../common/uuid';
import { PLACE_GRACE_MS, PLACE_RENEWAL_MS } from '../model/place';
import type { StoreErrorPolicy } from '../public';
import type { StoreFailure } from '../store/failure';
import { OUTAGE_RETRY_MS } from '../store/outage/fallback';
import type { Board } from './board';
import { Connections } from './connections';
import { readResponse } from './headers';
import { Knowledge } from './knowledge';
import { LONGEST_FLIGHT_MS } from './meter';
import { LAST_WINS } from './notes';
import { SharedNotes } from './shared-notes';
import { cohortsOf, crowdOf, type Flight, type Traffic } from './traffic';

/** Another process's answer is found by asking, less often the longer none comes. */
const [FIRST_POLL_MS, POLL_SHARE, LONGEST_POLL_MS] = [10, 1 / 8, 250];
/** How many more calls may ask at once, if that many would fit. */
const BATCH_SIZES = [64, 16, 4];
/** Starts the name of each process's note. */
const TRAFFIC = 'traffic:';

export interface VendorContext {
  readonly board: Board;
  readonly timers: Timers;
  readonly onStoreError: StoreErrorPolicy;
  readonly startsSlowly: boolean;
  /** What `close` waits for. */
  readonly work: PendingCount;
  readonly isClosed: boolean;
}

/** A call may go, and `room` more like it may ask at once. Or else it asks again after `waitMs`. */
export type Claim =
  | { readonly flight: Flight; readonly room: number }
  | { readonly flight?: undefined; readonly waitMs: number };

export class Vendor {
  readonly connections = new Connections();
  readonly #context: VendorContext;
  readonly #name = TRAFFIC + randomUuid().slice(-12);
  readonly #notes: SharedNotes;
  readonly #knowledge: Knowledge;
  /** In the order of their claims. */
  readonly #flights = new Set<Flight>();
  readonly #heartbeat: Chore;
  #waiting: Traffic['waiting'];
  #hasRead = false;

  constructor(context: VendorContext, id: string) {
    this.#context = context;
    this.#notes = new SharedNotes(context.board, id, context.work, () => this.#writeTraffic());
    this.#knowledge = new Knowledge(this.#notes, context.startsSlowly);
    this.#heartbeat = new Chore(
      context.timers,
      PLACE_RENEWAL_MS,
      () => this.#flights.size > 0 && this.#tell(),
    );
  }

  get isWaiting(): boolean {
    return this.#waiting !== undefined;
  }

  async claim(weight: number): Promise<Claim> {
    // A call that is unlikely to fit looks first, since its announcement would hold up others.
    if (!this.#hasRead || this.#waitMs(weight) > 0) {
      const waitMs = this.#judge(await this.#notes.sync(), weight);
      this.#hasRead = true;
      if (waitMs > 0) return this.#keepWaiting(weight, waitMs);
    }
    const flight = { weight, sentAt: this.#context.board.now() };
    this.#flights.add(flight);
    const failure = await this.#notes.sync();
    if (failure && this.#context.onStoreError === 'throw') this.#flights.delete(flight);
    const waitMs = this.#judge(failure, weight, flight);
    if (waitMs > 0) {
      this.retract(flight);
      return this.#keepWaiting(weight, waitMs);
    }
    this.stopWaiting();
    this.#heartbeat.schedule();
    return { flight, room: BATCH_SIZES.find((calls) => this.#waitMs(weight, undefined, calls) === 0) ?? 0 };
  }

  /** For a call that is not made after all, or that got no response. */
  retract(flight: Flight): void {
    this.#flights.delete(flight);
    this.#tell();
  }

  stopWaiting(): void {
    if (!this.#waiting) return;
    this.#waiting = undefined;
    this.#tell();
  }

  /** Returns whether the vendor refused the call. */
  answered(flight: Flight, response: Response): boolean {
    const now = this.#context.board.now();
    const reading = readResponse(response, now - flight.sentAt);
    this.#knowledge.learn(flight, response.status, reading, now);
    this.retract(flight);
    return reading.isRefusal;
  }

  #judge(failure: StoreFailure | undefined, weight: number, flight?: Flight): number {
    const answer = failure ? this.#context.onStoreError : 'memory';
    if (answer === 'throw') throw failure?.error;
    if (answer === 'memory') return this.#waitMs(weight, flight);
    return answer === 'allow' ? 0 : OUTAGE_RETRY_MS;
  }

  /** By the notes as they are known, for `calls` of that weight. Flights from `own` on do not count. */
  #waitMs(weight: number, own?: Flight, calls = 1): number {
    const now = this.#context.board.now();
    const flights = [...this.#flights];
    const earlier = own ? flights.slice(0, flights.indexOf(own)) : flights;
    const others = this.#notes.known
      .startingWith<Traffic>(TRAFFIC, now)
      .filter(({ name }) => name !== this.#name);
    const traffic = { flights: cohortsOf(earlier, now), waiting: this.#waiting };
    const crowd = crowdOf(
      traffic,
      others.map(({ value }) => value),
      now,
    );
    const waitMs = this.#knowledge.dueAt({ calls, weight: calls * weight }, crowd, now) - now;
    if (waitMs <= 0) return 0;
    const mayChange = crowd.ahead.calls + crowd.inFlight(LONGEST_FLIGHT_MS).calls > 0;
    const pollMs = Math.min(FIRST_POLL_MS + POLL_SHARE * crowd.quietMs, LONGEST_POLL_MS);
    return Math.min(Math.ceil(waitMs), mayChange ? pollMs : PLACE_RENEWAL_MS);
  }

  #keepWaiting(weight: number, waitMs: number): Claim {
    if (this.#waiting?.weight !== weight) {
      this.#waiting = { since: this.#waiting?.since ?? this.#context.board.now(), weight };
      this.#tell();
    }
    return { waitMs };
  }

  #tell(): boolean {
    if (!this.#context.isClosed) void this.#notes.sync();
    return !this.#context.isClosed;
  }

  /** The note of a process that has died ends soon, and with it its claims. */
  #writeTraffic(): void {
    const now = this.#context.board.now();
    const value: Traffic = { flights: cohortsOf(this.#flights, now), waiting: this.#waiting };
    const until = value.flights.length > 0 || value.waiting ? now + PLACE_RENEWAL_MS + PLACE_GRACE_MS : 0;
    this.#notes.write({ name: this.#name, until, ...LAST_WINS, value });
  }
}
