// Repeats a denial for a moment, so that a flood does not reach the store that it wraps.

import { ExpiringMap } from '../common/expiring';
import type { Timers } from '../common/timers';
import { agedDenial } from '../model/decision';
import type { StoreChange } from '../model/request';
import { type DecisionRequest, isPlainConsume, PEEK } from '../model/request';
import { areEqual } from '../model/rule';
import type { Decision } from '../public';
import type { Finish, MaybePromise, Store } from './store';

const CAPACITY = 10_000;

interface Denial {
  readonly request: DecisionRequest;
  readonly decision: Decision;
  readonly receivedAt: number;
  readonly until: number;
}

function asksTheSame(one: DecisionRequest, other: DecisionRequest): boolean {
  if (one === other) return true;
  return (
    one.cost === other.cost &&
    one.calendar === other.calendar &&
    areEqual(one.limits, other.limits) &&
    areEqual(one.parameters, other.parameters)
  );
}

export class DenialCache implements Store {
  readonly #store: Store;
  readonly #cacheMs: number;
  readonly #timers: Timers;
  readonly #denials: ExpiringMap<Denial>;
  /** How many changes are under way, by id. A denial that arrives meanwhile may be out of date already. */
  readonly #changing = new Map<string, number>();

  constructor(store: Store, cacheMs: number, timers: Timers) {
    this.#store = store;
    this.#cacheMs = cacheMs;
    this.#timers = timers;
    this.#denials = new ExpiringMap(CAPACITY, timers);
  }

  decide<Result>(id: string, request: DecisionRequest, finish: Finish<Result>): MaybePromise<Result> {
    const denials = this.#denials;
    if (!isPlainConsume(request)) {
      if (request.operation !== PEEK) denials.delete(id);
      return this.#store.decide(id, request, finish);
    }
    const sentAt = this.#timers.now();
    const denial = denials.get(id, sentAt);
    if (denial && asksTheSame(denial.request, request))
      return finish(id, request, agedDenial(denial.decision, Math.floor(sentAt - denial.receivedAt)));

    return this.#store.decide(id, request, (_id, _request, decision) => {
      if (decision.allowed || decision.degraded || this.#changing.has(id)) denials.delete(id);
      else this.#keep(id, request, decision, sentAt);
      return finish(id, request, decision);
    });
  }

  #keep(id: string, request: DecisionRequest, denial: Decision, sentAt: number): void {
    // Redis drops the fraction of a millisecond, so the wait may end up to one sooner.
    const until = sentAt + Math.min(this.#cacheMs, denial.retryAfterMs - 1);
    this.#denials.set(id, {
      request,
      decision: agedDenial(denial, 0),
      receivedAt: this.#timers.now(),
      until,
    });
  }

  async change(id: string, request: StoreChange): Promise<number> {
    this.#denials.delete(id);
    this.#changing.set(id, (this.#changing.get(id) ?? 0) + 1);
    try {
      return await this.#store.change(id, request);
    } finally {
      const left = (this.#changing.get(id) ?? 1) - 1;
      if (left === 0) this.#changing.delete(id);
      else this.#changing.set(id, left);
    }
  }
}
