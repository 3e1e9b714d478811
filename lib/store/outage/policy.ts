// Gives the answer of `onStoreError` where the store that it wraps gives none.

import { ALLOWED, BLOCKED, chargeOf, NO_CHARGE, readDecision } from '../../model/decision';
import { isBudget, type Policy } from '../../model/policy';
import { ANY_GENERATION, ATTEMPT, BLOCK, CHECK, CONSUME, RESET, type Request } from '../../model/request';
import type { Decision } from '../../public';
import type { MaybePromise, Store, StoreFailure } from '../store';
import { type Fallback, OUTAGE_RETRY_MS } from './fallback';
import type { Keeper } from './keeper';
import type { Outage } from './state';

export class OutagePolicy implements Store {
  readonly #store: Store;
  readonly #onStoreError: Policy['onStoreError'];
  readonly #outage: Outage;
  readonly #fallback: Fallback;
  readonly #keeper: Keeper;

  constructor(keeper: Keeper, policy: Policy, outage: Outage, fallback: Fallback) {
    this.#store = keeper.redis;
    this.#keeper = keeper;
    this.#onStoreError = policy.onStoreError;
    this.#outage = outage;
    this.#fallback = fallback;
  }

  decide(id: string, request: Request): MaybePromise<Decision> {
    if (request.isOffline) return this.#decideAlone(id, request);
    // A group has caught up as a whole, since its calls must be made at once.
    return this.#keeper.isBehind(id) && !request.group ? this.#askLater(id, request) : this.#ask(id, request);
  }

  /** On its own, since its closure would make every call allocate a scope. */
  #askLater(id: string, request: Request): Promise<Decision> {
    return this.#keeper.afterCatchUp(id, () => this.#ask(id, request));
  }

  #ask(id: string, request: Request): Promise<Decision> {
    return (this.#store.decide(id, request) as Promise<Decision>).then(
      (decision) => {
        if (this.#onStoreError === 'memory') this.#fallback.noteDecision(id, request, decision);
        this.#outage.noteAnswer(
          request.operation === ATTEMPT ? decision.allowed : chargeOf(decision).units > 0,
        );
        return decision;
      },
      (failure: StoreFailure) => {
        this.#outage.noteFailure(failure);
        if (this.#onStoreError === 'throw') throw failure.error;
        // A flood that overflows the queue must not earn a second allowance from memory.
        if (failure.error.code === 'QUEUE_FULL' && this.#onStoreError === 'memory')
          return this.#assume(id, request, false);
        // Whether one of a group is charged depends on the others.
        return this.#decideAlone(id, request.group ? { ...request, operation: CHECK } : request);
      },
    );
  }

  async change(id: string, request: Request): Promise<number> {
    const fallback = this.#onStoreError === 'memory' ? this.#fallback : undefined;
    if (request.isOffline && !request.admission) return this.#fallback.change(id, request);
    if (request.mayWait || request.admission || request.once) return this.#keeper.correct(id, request);
    // So that an outage neither lifts a block nor brings back counts from the last one.
    if (request.operation >= BLOCK) fallback?.change(id, request);
    const ask = () => this.#store.change(id, request);
    // Or a write that is on its way could land after the reset.
    const asking =
      request.operation === RESET && this.#keeper.isBehind(id) ? this.#keeper.afterCatchUp(id, ask) : ask();
    const result = await this.#outage.watch(asking, request.operation === BLOCK);
    if (request.operation < BLOCK) fallback?.noteChange(id, request, result);
    if (request.operation === RESET) this.#keeper.backlog.forget(id);
    return result;
  }

  /** For calls that are not the user's. They fail as Redis does, and start no outage. */
  get inBackground(): Store {
    const isNoted = (request: Request) => this.#onStoreError === 'memory' && isBudget(request.policy);
    return {
      decide: (id, request) =>
        (this.#store.decide(id, request) as Promise<Decision>).then((decision) => {
          if (decision.allowed && isNoted(request)) this.#fallback.noteDecision(id, request, decision);
          return decision;
        }),
      change: (id, request) =>
        (this.#store.change(id, request) as Promise<number>).catch((failure: StoreFailure) => {
          if (!failure.mayHaveRun) this.#keeper.keepChange(id, request);
          throw failure;
        }),
    };
  }

  #decideAlone(id: string, request: Request): Decision {
    const decision =
      this.#onStoreError === 'memory'
        ? this.#fallback.decide(id, request, this.#keeper.isRedisExpected)
        : this.#assume(id, request, this.#onStoreError === 'allow');
    const wasCharged = decision.allowed && request.operation <= ATTEMPT;
    if (wasCharged && isBudget(request.policy)) this.#keeper.keepAdmission(id, request, decision);
    return decision;
  }

  /** An answer that no store gave: every window empty, or every window closed for a moment. */
  #assume(id: string, request: Request, allowed: boolean): Decision {
    const generation = request.operation === CONSUME && isBudget(request.policy) ? ANY_GENERATION : NO_CHARGE;
    const header = allowed
      ? [ALLOWED, generation, this.#fallback.table.clock.now(), 0]
      : [BLOCKED, OUTAGE_RETRY_MS, -1, OUTAGE_RETRY_MS];
    return readDecision(id, request, [...header, ...request.limits.flatMap(() => [0, header[3]])], 0, true);
  }
}
