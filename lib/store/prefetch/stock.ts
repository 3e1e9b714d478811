// What this process holds of one busy id, and how much more it should ask for. It does no I/O.

import { readDecision } from '../../model/decision';
import {
  ALLOWED,
  ANSWER_SIZE,
  COUNT,
  GENERATION,
  HIT_TIME,
  LIMIT,
  NO_WINDOW,
  RESET_MS,
  usageAt,
} from '../../model/numbers';
import type { DecisionRequest } from '../../model/request';
import type { Decision } from '../../public';
import type { Lot } from './lot';

/** A lot is this many times the recent demand, since a second trip costs more than a larger refund. */
const HEADROOM = 2;
/** The next lot is asked for when this share of the last one's units, or of its time, is left. */
const [LOW_UNITS, LOW_TIME] = [1 / 4, 1 / 8];
const MAX_LOTS = 2;

/** Filled anew for each decision, to spare the local path an allocation. */
const answer = new Float64Array(ANSWER_SIZE);
answer.set([ALLOWED, 0, 0, 0, NO_WINDOW, 0]);

export const halfOf = (limit: number) => Math.floor(limit / 2);
/** Redis charges ahead only up to half of a limit, so this is at most a sixteenth of what is left. */
export const mostHeld = (limits: readonly number[]) => Math.floor(Math.min(...limits) / 32);
/** A lot for one call would save no trip. */
export const leastLot = (cost: number) => 2 * Math.max(1, cost);

/** What an id's first call cost, and each window's count after it. */
export interface Usage {
  readonly cost: number;
  readonly counts: readonly number[];
}

export class Stock {
  /** The units of all lots. */
  held = 0;
  isAsking = false;
  /** A field that starts as undefined would take an allocation for each new time. */
  lastCallAt = 0;
  /** The limits under which the last lot was charged. No earlier lot had higher ones. */
  limits: readonly number[];
  readonly #periodMs: number;
  /** Oldest first. */
  #lots: Lot[] = [];
  #lowUnits = 0;
  #renewAt = 0;
  /** Each window's count as of Redis's last answer, without the units held here. */
  #counts: readonly number[] = [];
  #resetsAt: readonly number[] = [];
  #spentSince = 0;
  /** Calls to Redis are numbered, since the wrappers can deliver their answers out of order. */
  #sent = 0;
  #answered = 0;
  /** The units that calls wanted in this period of `prefetchMs`, and in the one before. */
  #demand: number;
  #earlierDemand = 0;
  #periodEnd: number;

  constructor(
    readonly id: string,
    { policy, limits }: DecisionRequest,
    first: Usage,
    now: number,
  ) {
    this.limits = limits;
    this.lastCallAt = now;
    this.#periodMs = policy.prefetchMs;
    this.#periodEnd = now + policy.prefetchMs;
    this.#demand = first.cost;
    this.#counts = first.counts;
  }

  /** Units that were checked against one limit say nothing of a lower one. */
  serves(limits: readonly number[]): boolean {
    const own = this.limits;
    if (limits === own) return true;
    for (let index = 0; index < own.length; index++) if (limits[index] < own[index]) return false;
    return true;
  }

  noteCall(cost: number, now: number): void {
    if (now >= this.#periodEnd) {
      this.#earlierDemand = now < this.#periodEnd + this.#periodMs ? this.#demand : 0;
      this.#demand = 0;
      this.#periodEnd = now + this.#periodMs;
    }
    this.#demand += cost;
    this.lastCallAt = now;
  }

  /** Admits the call if a single lot covers it, since a refund can name only one hit. */
  handOut(request: DecisionRequest, now: number): Decision | undefined {
    const { cost } = request;
    for (let at = 0; at < this.#lots.length; at++) {
      const lot = this.#lots[at];
      if (lot.units < cost || !lot.isUsable(now)) continue;
      lot.units -= cost;
      this.held -= cost;
      this.#spentSince += cost;
      answer[GENERATION] = lot.generation;
      answer[HIT_TIME] = lot.hitTime;
      for (let index = 0; index < this.#counts.length; index++) {
        answer[usageAt(index) + LIMIT] = request.limits[index];
        answer[usageAt(index) + COUNT] = Math.max(cost, this.#counts[index] + this.#spentSince);
        answer[usageAt(index) + RESET_MS] = Math.max(1, Math.ceil(this.#resetsAt[index] - now));
      }
      return readDecision(this.id, request, answer, 0, false);
    }
    return undefined;
  }

  isLow(now: number): boolean {
    return this.held <= this.#lowUnits || now >= this.#renewAt;
  }

  /** How many more units would leave the id under half of every limit. Negative if it is over. */
  room(limits: readonly number[]): number {
    let room = Number.POSITIVE_INFINITY;
    for (let index = 0; index < limits.length; index++)
      room = Math.min(room, halfOf(limits[index]) - this.#counts[index]);
    return room - this.#spentSince - this.held;
  }

  /** The size of the next lot, behind `unitsInFlight` units that are on their way to Redis. 0 for none. */
  wanted({ cost, limits }: DecisionRequest, unitsInFlight: number): number {
    const units = Math.min(
      HEADROOM * Math.max(this.#demand, this.#earlierDemand),
      mostHeld(limits) - this.held,
      this.room(limits) - unitsInFlight,
    );
    return units >= leastLot(cost) ? units : 0;
  }

  /** Returns the lots that it pushes out. */
  add(lot: Lot, tripMs: number): Lot[] {
    const periodMs = this.#periodMs;
    this.#lots.push(lot);
    this.held += lot.units;
    this.#lowUnits = lot.units * LOW_UNITS;
    this.#renewAt = lot.until - Math.min(periodMs / 2, periodMs * LOW_TIME + 2 * tripMs);
    const surplus = this.#lots.length - MAX_LOTS;
    return this.remove((_, index) => index < surplus);
  }

  remove(isGone: (lot: Lot, index: number) => boolean): Lot[] {
    const gone = this.#lots.filter(isGone);
    if (gone.length > 0) this.#lots = this.#lots.filter((lot) => !gone.includes(lot));
    for (const lot of gone) this.held -= lot.units;
    return gone;
  }

  /** Numbers a call to Redis, for `noteAnswer`. */
  nextCall(): number {
    return ++this.#sent;
  }

  noteAnswer(call: number, { windows }: Decision, now: number): void {
    if (call < this.#answered) return;
    this.#answered = call;
    this.#counts = windows.map(({ count }) => count - this.held);
    this.#resetsAt = windows.map(({ resetMs }) => now + resetMs);
    this.#spentSince = 0;
  }

  /** Takes note of an overdraft, or with negative units of a refund. */
  noteChange(units: number): void {
    this.#spentSince += units;
  }
}
