// Charges units ahead and gives them back. These calls are not the user's, so they go straight to Redis,
// past the denial cache and the outage policy.

import { PendingCount } from '../../common/pending-count';
import type { Policy } from '../../model/policy';
import { CONSUME, type DecisionRequest, plainRequest, REFUND } from '../../model/request';
import type { Decision } from '../../public';
import { asItIs, type MaybePromise, type Store } from '../store';
import type { Lot } from './lot';
import { halfOf } from './stock';

export class Supplier {
  /** Calls that await Redis. */
  readonly calls = new PendingCount();
  readonly #redis: Store;
  readonly #base: DecisionRequest;

  constructor(redis: Store, policy: Policy) {
    this.#redis = redis;
    this.#base = {
      ...plainRequest(policy, CONSUME),
      blockMs: 0,
      offsetMs: policy.prefetchMs,
      isPrefetch: true,
    };
  }

  /** Redis denies it unless the id stays under half of `limits`. `then` gets nothing if Redis failed. */
  charge(id: string, cost: number, limits: readonly number[], then: (answer?: Decision) => void): void {
    this.#track(this.#redis.decide(id, { ...this.#base, cost, limits: limits.map(halfOf) }, asItIs), then);
  }

  /** It is sent at most once: units that stay charged are safe, and a second refund would take another call's. */
  giveBack(id: string, lots: readonly Lot[]): void {
    for (const { units: cost, generation, hitTime } of lots) {
      if (cost === 0) continue;
      this.#track(
        this.#redis.change(id, { ...this.#base, operation: REFUND, offsetMs: 0, cost, generation, hitTime }),
      );
    }
  }

  #track<Result>(call: MaybePromise<Result>, then?: (result?: Result) => void): void {
    void this.calls.during(() => Promise.resolve(call).then(then, () => then?.()));
  }
}
