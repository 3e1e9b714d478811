// Gives the answer of `onStoreError` where the store that it wraps gives none.

import { chargeOf, readDecision } from '../../model/decision';
import { ALLOWED, BLOCKED, NO_CHARGE, NO_WINDOW } from '../../model/numbers';
import { isBudget, type Policy } from '../../model/policy';
import type { DecisionRequest, StoreChange } from '../../model/request';
import {
  ANY_GENERATION,
  ATTEMPT,
  BLOCK,
  CHECK,
  CONSUME,
  charges,
  isAdjustment,
  isCorrection,
  isReset,
  SET_USAGE,
} from '../../model/request';
import type { Decision } from '../../public';
import type { StoreFailure } from '../failure';
import type { RedisStore } from '../redis/store';
import type { Finish, MaybePromise, Store } from '../store';
import { type Fallback, OUTAGE_RETRY_MS } from './fallback';
import type { Keeper } from './keeper';
import type { Outage } from './state';

export class OutagePolicy implements Store {
  readonly #store: RedisStore;
  readonly #onStoreError: Policy['onStoreError'];
  readonly #outage: Outage;
  readonly #fallback: Fallback;
  readonly #keeper: Keeper;

  constructor(keeper: Keeper) {
    this.#store = keeper.redis;
    this.#keeper = keeper;
    this.#onStoreError = keeper.redis.context.policy.onStoreError;
    this.#outage = keeper.outage;
    this.#fallback = keeper.fallback;
  }

  decide<Result>(id: string, request: DecisionRequest, finish: Finish<Result>): MaybePromise<Result> {
    if (request.isOffline) return finish(id, request, this.#decideAlone(id, request));
    // A group's calls must be made at once, so `decideAll` has caught up for them already.
    return this.#keeper.isBehind(id) && !request.group
      ? this.#askLater(id, request, finish)
      : this.#ask(id, request, finish);
  }

  /** A method of its own, since a closure in `decide` would make every call allocate a scope. */
  #askLater<Result>(id: string, request: DecisionRequest, finish: Finish<Result>): Promise<Result> {
    return this.#keeper.afterCatchUp(id, () => this.#ask(id, request, finish));
  }

  #ask<Result>(id: string, request: DecisionRequest, finish: Finish<Result>): Promise<Result> {
    return this.#store.decide(id, request).then(
      (decision) => {
        if (this.#onStoreError === 'memory') this.#fallback.noteDecision(id, request, decision);
        this.#outage.noteAnswer(
          request.operation === ATTEMPT ? decision.allowed : chargeOf(decision).units > 0,
        );
        return finish(id, request, decision);
      },
      (failure: StoreFailure) => finish(id, request, this.#decideDespite(failure, id, request)),
    );
  }

  #decideDespite(failure: StoreFailure, id: string, request: DecisionRequest): Decision {
    this.#outage.noteFailure(failure);
    if (this.#outage.answerTo(failure) === 'deny') return this.#assume(id, request, false);
    // An entry of a group is only checked here, since charging it depends on the others.
    return this.#decideAlone(id, request.group ? { ...request, operation: CHECK } : request);
  }

  async change(id: string, request: StoreChange): Promise<number> {
    const fallback = this.#onStoreError === 'memory' ? this.#fallback : undefined;
    if (isCorrection(request)) {
      if (request.isOffline && !request.admission) return this.#fallback.change(id, request);
      if (request.mayWait || request.admission || request.once) return this.#keeper.correct(id, request);
      const units = await this.#outage.watch(this.#store.change(id, request), false);
      fallback?.noteCorrection(id, request, units);
      return units;
    }
    // The fallback gets it too, so that an outage neither lifts a block nor brings back old counts.
    if (!isAdjustment(request)) fallback?.change(id, request);
    const ask = () => this.#store.change(id, request);
    // A new count waits for the id's kept writes, which could otherwise land after it.
    const waits = (isReset(request) || request.operation === SET_USAGE) && this.#keeper.isBehind(id);
    const asking = waits ? this.#keeper.afterCatchUp(id, ask) : ask();
    const result = await this.#outage.watch(asking, request.operation === BLOCK);
    if (isReset(request)) this.#keeper.backlog.forget(id);
    if (isAdjustment(request) && result >= 0) fallback?.noteAdjustment(id, request);
    return result;
  }

  /** For calls that are not the user's. They fail as Redis does, and start no outage. */
  get inBackground(): Store {
    const isNoted = (request: DecisionRequest) => this.#onStoreError === 'memory' && isBudget(request.policy);
    return {
      decide: (id, request, finish) =>
        this.#store.decide(id, request).then((decision) => {
          if (decision.allowed && isNoted(request)) this.#fallback.noteDecision(id, request, decision);
          return finish(id, request, decision);
        }),
      change: (id, request) =>
        this.#store.change(id, request).catch((failure: StoreFailure) => {
          if (!failure.mayHaveRun && isCorrection(request)) this.#keeper.keepChange(id, request);
          throw failure;
        }),
    };
  }

  #decideAlone(id: string, request: DecisionRequest): Decision {
    const decision =
      this.#onStoreError === 'memory'
        ? this.#fallback.decide(id, request, this.#keeper.isRedisExpected)
        : this.#assume(id, request, this.#onStoreError === 'allow');
    const wasCharged = decision.allowed && charges(request);
    if (wasCharged && isBudget(request.policy)) this.#keeper.keepAdmission(id, request, decision);
    return decision;
  }

  /** An answer that no store gave: every window empty, or every window closed for a moment. */
  #assume(id: string, request: DecisionRequest, allowed: boolean): Decision {
    const isKept = allowed && request.operation === CONSUME && isBudget(request.policy);
    const waitMs = allowed ? 0 : OUTAGE_RETRY_MS;
    const hit = [isKept ? ANY_GENERATION : NO_CHARGE, allowed ? this.#fallback.table.clock.now() : 0];
    const usages = request.limits.flatMap((limit) => [limit, 0, waitMs]);
    const answer = [allowed ? ALLOWED : BLOCKED, ...hit, waitMs, NO_WINDOW, waitMs, ...usages];
    return readDecision(id, request, answer, 0, true);
  }
}
