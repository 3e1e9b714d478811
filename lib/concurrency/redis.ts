// Permits in Redis, and the answer of `onStoreError` where Redis gives none.

import { RateLimiterError } from '../common/errors';
import { shareOf } from '../common/share';
import { identityOf, WeakValues } from '../common/weak';
import { ACQUIRE, basicsOf, LEAVE, type PermitRequest, RELEASE } from '../model/request';
import { rethrow, StoreFailure } from '../store/failure';
import { Outage } from '../store/outage/state';
import { RedisStore } from '../store/redis/store';
import type { MaybePromise } from '../store/store';
import { Lease } from './lease';
import { type Departure, Leases, type Send } from './leases';
import { type Hold, Permit } from './permit';
import { type PermitContext, type PermitStore, Siblings } from './store';

const siblingsByCounts = new WeakValues<string, Siblings>();

export class RedisPermits implements PermitStore {
  readonly counts: string;
  readonly sleep: PermitStore['sleep'];
  readonly #context: PermitContext;
  readonly #redis: RedisStore;
  readonly #siblings: Siblings;
  readonly #outage: Outage;
  readonly #leases: Leases;
  /** As of the last answer. */
  #redisTime = 0;

  constructor(context: PermitContext) {
    this.#context = context;
    this.sleep = context.platform.timers.timeout;
    this.#redis = new RedisStore(context);
    this.counts = this.#redis.counts;
    this.#siblings = siblingsByCounts.getOrCreate(this.#redis.sharedCounts, () => new Siblings());
    this.#siblings.contexts.getOrCreate(identityOf(this), () => context);
    this.#outage = new Outage(context, this.#redis.connection, this.#siblings);
    this.#leases = new Leases(context, this.#redis.connection.interruptions, this.#send, (id) =>
      this.#siblings.free(id),
    );
  }

  // Not async, since a quarter of a million calls may be waiting here, and more be refused.
  acquire(id: string, limit: number, ticket?: number): MaybePromise<Permit> {
    const lease = new Lease(id);
    const overflow = this.#redis.connection.overflow;
    if (overflow) return this.#decideAlone(lease, limit, overflow);
    const departure = this.#leases.depart();
    const request = this.#requestFor(lease, ACQUIRE, () => this.#leases.doubt(lease), limit, ticket);
    return this.#redis.change(id, request).then(
      (count) => this.#decided(lease, limit, count, departure),
      (failure) => this.#decideAlone(lease, limit, failure),
    );
  }

  leavePlace(id: string, ticket: number): void {
    this.#redis.leavePlace(id, {
      ...basicsOf(this.#context.policy),
      operation: LEAVE,
      parameters: [0, 0],
      ticket,
    });
  }

  async ready(): Promise<void> {
    const probe = { ...basicsOf(this.#context.policy), operation: RELEASE, parameters: [0, 0] };
    await this.#outage.watch(this.#redis.rehearse(probe), true).catch(rethrow);
  }

  async close(): Promise<void> {
    this.#leases.close();
    // Calls under way may still get permits, which the second round ends.
    await this.#redis.calls.drain();
    this.#leases.close();
    await this.#redis.close();
    this.#outage.close();
    this.#siblings.contexts.delete(identityOf(this));
  }

  gauges() {
    return { held: this.#leases.held, pending: this.#redis.pending, storeErrors: this.#outage.failures };
  }

  /** All but `ACQUIRE` is urgent, since no flood of new calls may cost a holder its permit. */
  #requestFor(
    { token }: Lease,
    operation: PermitRequest['operation'],
    onDoubt?: () => void,
    limit = 1,
    ticket?: number,
  ): PermitRequest {
    const { policy } = this.#context;
    const isUrgent = operation !== ACQUIRE;
    return {
      policy,
      operation,
      cost: 1,
      limits: [limit],
      parameters: token,
      isUrgent,
      onDoubt,
      ticket,
      onTime: this.#noteTime,
    };
  }

  readonly #noteTime = (now: number): void => {
    this.#redisTime = now;
  };

  readonly #send: Send = (lease, operation, onDoubt) =>
    this.#outage.watch(this.#redis.change(lease.id, this.#requestFor(lease, operation, onDoubt)), true);

  #decided(lease: Lease, limit: number, count: number, departure: Departure): Permit {
    this.#outage.noteAnswer(true);
    if (count <= 0) return Permit.denial(limit, Math.abs(count), this.#redisTime);
    if (this.#leases.isValid(departure)) return new Permit(limit, count, false, this.#hold(lease, departure));
    // The lease has run out on the way, so another process may have the place by now.
    const late = new RateLimiterError('STORE_TIMEOUT', "Redis's answer came after leaseSeconds had passed");
    lease.mayBeStored = true;
    return this.#decideAlone(lease, limit, new StoreFailure(late, true, false));
  }

  #decideAlone(lease: Lease, limit: number, failure: StoreFailure): Permit {
    this.#outage.noteFailure(failure);
    const { onStoreError, outageShare } = this.#context.policy;
    const count = this.#siblings.countOf(lease.id);
    const inForce = onStoreError === 'memory' ? shareOf(limit, outageShare) : limit;
    try {
      const answer = this.#outage.answerTo(failure);
      if (answer === 'deny' || (answer === 'memory' && count >= inForce))
        return new Permit(inForce, count, true);
      return new Permit(inForce, count + 1, true, this.#hold(lease, undefined));
    } finally {
      if (lease.state !== 'held') void this.#leases.free(lease);
    }
  }

  #hold(lease: Lease, granted: Departure | undefined): Hold {
    this.#siblings.take(lease.id);
    return this.#leases.start(lease, granted);
  }
}
