// Permits in Redis, and the answer of `onStoreError` where Redis gives none.

import { RateLimiterError } from '../common/errors';
import { PendingCount } from '../common/pending-count';
import { shareOf } from '../common/share';
import { randomUuid } from '../common/uuid';
import { identityOf, WeakValues } from '../common/weak';
import type { PermitRequest } from '../model/request';
import { ACQUIRE, RELEASE } from '../model/request';
import { rethrow, StoreFailure } from '../store/failure';
import { Outage } from '../store/outage/state';
import { Connection } from '../store/redis/connection';
import { linkOf } from '../store/redis/link';
import { RedisStore } from '../store/redis/store';
import { Lease } from './lease';
import type { Departure } from './leases';
import { Leases } from './leases';
import type { Hold } from './permit';
import { Permit } from './permit';
import type { PermitContext, PermitStore } from './store';
import { Siblings } from './store';

const siblingsByCounts = new WeakValues<string, Siblings>();

export class RedisPermits implements PermitStore {
  readonly counts: string;
  readonly #context: PermitContext;
  readonly #connection: Connection;
  readonly #redis: RedisStore;
  readonly #siblings: Siblings;
  readonly #outage: Outage;
  readonly #leases: Leases;
  readonly #acquiring = new PendingCount();

  constructor(context: PermitContext) {
    const { destination, keys, counts, sharedCounts } = linkOf(context);
    this.counts = counts;
    this.#context = context;
    this.#siblings = siblingsByCounts.getOrCreate(sharedCounts, () => new Siblings());
    this.#siblings.contexts.getOrCreate(identityOf(this), () => context);
    this.#connection = Connection.acquire(context.platform, destination, context.policy.timeoutMs);
    this.#redis = new RedisStore(context, this.#connection, keys);
    this.#outage = new Outage(context, this.#connection, this.#siblings);
    this.#leases = new Leases(context, this.#connection.interruptions, this.#send, (id) =>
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
    return this.#connection.timers.timeout(ms, wake);
  }

  /** Takes and frees a permit of an id that nobody has, which tries every command. */
  async ready(): Promise<void> {
    const lease = new Lease(`ready:${randomUuid()}`);
    this.#acquiring.begin();
    try {
      await this.#send(lease, ACQUIRE);
      await this.#send(lease, RELEASE);
    } catch (failure) {
      rethrow(failure);
    } finally {
      this.#acquiring.end();
    }
  }

  async close(): Promise<void> {
    await this.#acquiring.drain();
    this.#leases.close();
    await this.#redis.close();
    this.#outage.close();
    this.#siblings.contexts.delete(identityOf(this));
    this.#connection.release();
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
