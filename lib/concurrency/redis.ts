// Permits in Redis, and the answer of `onStoreError` where Redis gives none.

import { RateLimiterError } from '../common/errors';
import { PendingCount } from '../common/pending-count';
import { shareOf } from '../common/share';
import { identityOf, WeakValues } from '../common/weak';
import { ACQUIRE, basicsOf, type PermitRequest, RELEASE } from '../model/request';
import { rethrow, StoreFailure } from '../store/failure';
import { Outage } from '../store/outage/state';
import { RedisStore } from '../store/redis/store';
import { Lease } from './lease';
import { type Departure, Leases } from './leases';
import { type Hold, Permit } from './permit';
import { type PermitContext, type PermitStore, Siblings } from './store';

const siblingsByCounts = new WeakValues<string, Siblings>();

export class RedisPermits implements PermitStore {
  readonly counts: string;
  readonly #context: PermitContext;
  readonly #redis: RedisStore;
  readonly #siblings: Siblings;
  readonly #outage: Outage;
  readonly #leases: Leases;
  readonly #acquiring = new PendingCount();

  constructor(context: PermitContext) {
    this.#context = context;
    this.#redis = new RedisStore(context);
    this.counts = this.#redis.counts;
    this.#siblings = siblingsByCounts.getOrCreate(this.#redis.sharedCounts, () => new Siblings());
    this.#siblings.contexts.getOrCreate(identityOf(this), () => context);
    this.#outage = new Outage(context, this.#redis.connection, this.#siblings);
    this.#leases = new Leases(context, this.#redis.connection.interruptions, this.#send, (id) =>
      this.#siblings.free(id),
    );
  }

  async acquire(id: string, limit: number): Promise<Permit> {
    const lease = new Lease(id);
    const departure = this.#leases.depart();
    this.#acquiring.begin();
    try {
      const count = await this.#send(lease, ACQUIRE, () => this.#leases.doubt(lease), limit);
      if (count <= 0) return new Permit(limit, Math.abs(count), false);
      if (this.#leases.isValid(departure))
        return new Permit(limit, count, false, this.#hold(lease, departure));
      lease.mayBeStored = true;
      throw this.#noteLateAnswer();
    } catch (failure) {
      return this.#decideAlone(lease, limit, failure as StoreFailure);
    } finally {
      this.#acquiring.end();
    }
  }

  sleep(ms: number, wake: () => void): () => void {
    return this.#context.platform.timers.timeout(ms, wake);
  }

  async ready(): Promise<void> {
    const probe = { ...basicsOf(this.#context.policy), operation: RELEASE, parameters: [0, 0] };
    await this.#outage.watch(this.#redis.rehearse(probe), true).catch(rethrow);
  }

  async close(): Promise<void> {
    await this.#acquiring.drain();
    this.#leases.close();
    await this.#redis.close();
    this.#outage.close();
    this.#siblings.contexts.delete(identityOf(this));
  }

  gauges() {
    return { held: this.#leases.held, pending: this.#redis.pending, storeErrors: this.#outage.failures };
  }

  /** All but `ACQUIRE` is urgent, since no flood of new calls may cost a holder its permit. */
  readonly #send = (
    { id, token }: Lease,
    operation: PermitRequest['operation'],
    onDoubt?: () => void,
    limit = 1,
  ) => {
    const { policy } = this.#context;
    const request = {
      policy,
      operation,
      cost: 1,
      limits: [limit],
      parameters: token,
      isUrgent: operation !== ACQUIRE,
      onDoubt,
    };
    return this.#outage.watch(this.#redis.change(id, request), true);
  };

  /** The permit's lease has run out on the way, so another process may have its place by now. */
  #noteLateAnswer(): StoreFailure {
    const error = new RateLimiterError('STORE_TIMEOUT', "Redis's answer came after leaseSeconds had passed");
    const failure = new StoreFailure(error, true, false);
    this.#outage.noteFailure(failure);
    return failure;
  }

  #decideAlone(lease: Lease, limit: number, failure: StoreFailure): Permit {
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
