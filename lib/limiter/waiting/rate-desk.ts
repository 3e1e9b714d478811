// The desk of `wait` and `waitAll`. Its line sleeps for the wait that each denial gives.

import { RateLimiterError } from '../../common/errors';
import type { Timers } from '../../common/timers';
import { chargeOf } from '../../model/decision';
import { PLACE_RENEWAL_MS } from '../../model/place';
import { basicsOf, LEAVE } from '../../model/request';
import type { Decision } from '../../public';
import { asItIs, type MaybePromise } from '../../store/store';
import { decideAll, type Member } from '../group';
import type { Desk } from './line';
import { Turn } from './turn';

/** Nothing tells a line of another process's refund, settlement or reset. */
const MAX_SLEEP_ON_REDIS_MS = 5000;

type Members = readonly Member[];

export class RateDesk implements Desk<Members, Decision[]> {
  readonly sleep: Desk<Members, Decision[]>['sleep'];
  readonly now: () => number;
  /** Those of any of the line's waiters, which differ only in their costs. */
  readonly #members: Members;
  #turn: Turn | undefined;

  constructor(members: Members, timers: Timers) {
    this.#members = members;
    this.sleep = members[0].backend.sleep;
    this.now = timers.now;
  }

  ask(asked: Members): MaybePromise<Decision[]> {
    const turn = this.#turn;
    const members = turn?.wanted.includes(true)
      ? asked.map((member, index) =>
          turn.wanted[index] ? { ...member, request: { ...member.request, ticket: turn.ticket } } : member,
        )
      : asked;
    if (members.length > 1) return decideAll(members);
    const [{ backend, id, request }] = members;
    const decision = backend.store.decide(id, request, asItIs);
    return decision instanceof Promise ? decision.then((only) => [only]) : [decision];
  }

  isAllowed(decisions: Decision[]): boolean {
    return decisions.every(({ allowed }) => allowed);
  }

  costsOf(members: Members): number[] {
    return members.map(({ request }) => request.cost);
  }

  admitted(decisions: Decision[]): number[] {
    // The charge has ended its places.
    this.#turn = undefined;
    return decisions.map(({ remaining }) => remaining);
  }

  denied(members: Members, decisions: Decision[], tripMs: number): number {
    const waitMs = Math.max(...decisions.map(({ retryAfterMs }) => retryAfterMs));
    const { limit } = decisions.find(({ retryAfterMs }) => retryAfterMs === waitMs) as Decision;
    if (!Number.isFinite(waitMs))
      throw new RateLimiterError(
        'COST_EXCEEDS_LIMIT',
        `the cost can never fit: it is over the limit of ${limit}, or a bucket's rate of 0 returns no units`,
      );
    const { keeper, counts } = members[0].backend;
    const longestMs = counts === undefined ? Number.POSITIVE_INFINITY : MAX_SLEEP_ON_REDIS_MS;
    if (decisions.some((decision) => decision.degraded)) return Math.min(waitMs, longestMs);
    // The wait was measured half a round trip ago, and the next try takes the other half to arrive.
    const sleepMs = Math.max(0, waitMs - (keeper ? Math.floor(tripMs) : 0));
    return Math.min(sleepMs, longestMs, this.#mindPlaces(members, decisions, waitMs));
  }

  giveBack(members: Members, decisions: Decision[]): Promise<unknown> {
    return Promise.all(members.map(({ ledger }, index) => ledger.takeBack(chargeOf(decisions[index]))));
  }

  leave(): void {
    for (const [index, isHeld] of this.#turn?.wanted.entries() ?? []) if (isHeld) this.#leavePlace(index);
  }

  /** Returns how soon the line must ask again to take or keep its places. */
  #mindPlaces(members: Members, decisions: Decision[], waitMs: number): number {
    this.#turn ??= new Turn(decisions);
    const held = this.#turn.wanted;
    this.#turn.note(members, decisions);
    const { wanted } = this.#turn;
    for (const [index, isHeld] of held.entries()) if (isHeld && !wanted[index]) this.#leavePlace(index);
    if (wanted.some((isWanted, index) => isWanted && !held[index])) return 0;
    if (wanted.includes(true)) return PLACE_RENEWAL_MS;
    const awaitsPeriod = members.some(({ request }, index) => request.calendar && !decisions[index].allowed);
    return awaitsPeriod && waitMs > PLACE_RENEWAL_MS ? waitMs - PLACE_RENEWAL_MS : waitMs;
  }

  #leavePlace(index: number): void {
    const { backend, id, request } = this.#members[index];
    const { ticket } = this.#turn as Turn;
    backend.leavePlace(id, { ...basicsOf(request.policy, request), operation: LEAVE, ticket });
  }
}
