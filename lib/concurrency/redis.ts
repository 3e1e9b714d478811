// Permits in Redis, and the answer of `onStoreError` where Redis gives none.

import { RateLimiterError } from '../common/errors';
import { shareOf } from '../common/share';
import { randomUuid } from '../common/uuid';
import { identityOf, WeakValues } from '../common/weak';
import { codecOf } from '../protocol/codec';
import { Keys } from '../protocol/keys';
import { Outage } from '../store/outage/state';
import { Connection } from '../store/redis/connection';
import { StoreFailure } from '../store/store';
import { destinationOf } from '../transport/destination';
import { Leases, mayRunLate, type Ticket } from './leases';
import { Permit } from './permit';
import { type Answer, Steps } from './steps';
import { type PermitContext, type PermitStore, Siblings } from './store';

const siblingsByKeyspace = new WeakValues<string, Siblings>();

export class RedisPermits implements PermitStore {
  readonly counts: string;
  readonly #context: PermitContext;
  readonly #connection: Connection;
  readonly #siblings: Siblings;
  readonly #outage: Outage;
  readonly #steps: Steps;
  readonly #leases: Leases;
  readonly #acquiring = new Set<Promise<unknown>>();
  readonly #onRecovery = () => this.#leases.retry();

  constructor(context: PermitContext) {
    const { platform, policy } = context;
    const destination = destinationOf(platform, policy.redis);
    const prefix = destination.keyPrefix + policy.prefix;
    const keys = new Keys({ layout: 'permits', prefix, name: policy.name }, codecOf(platform).hash);
    this.counts = `${destination.place} ${keys.keyspace}`;
    this.#context = context;
    this.#siblings = siblingsByKeyspace.obtain(`${keys.keyspace} ${destination.key}`, () => new Siblings());
    this.#siblings.contexts.obtain(identityOf(this), () => context);
    this.#connection = Connection.acquire(platform, destination, policy.timeoutMs);
    this.#connection.onRecovery.obtain(identityOf(this), () => this.#onRecovery);
    this.#outage = new Outage(context, this.#connection, this.#siblings);
    this.#steps = new Steps(this.#connection, keys, this.#outage, policy.leaseMs);
    this.#leases = new Leases(context, this.#steps);
  }

  acquire(id: string, limit: number): Promise<Permit> {
    const acquiring = this.#acquire(id, limit).finally(() => this.#acquiring.delete(acquiring));
    this.#acquiring.add(acquiring);
    return acquiring;
  }

  sleep(ms: number, wake: () => void): () => void {
    return this.#connection.timers.timeout(ms, wake);
  }

  /** Takes and frees a permit of an id that nobody has, which tries every command. */
  async ready(): Promise<void> {
    const token = randomUuid();
    const steps = ([1, 'release'] as const).map((action) =>
      this.#steps.take(`ready:${token}`, action, token),
    );
    for (const outcome of await Promise.all(steps)) if (outcome instanceof StoreFailure) throw outcome.error;
  }

  async close(): Promise<void> {
    await Promise.allSettled(this.#acquiring);
    this.#leases.close();
    await this.#steps.drain();
    this.#outage.close();
    this.#siblings.contexts.delete(identityOf(this));
    this.#connection.onRecovery.delete(identityOf(this));
    this.#connection.release();
  }

  gauges() {
    return { held: this.#leases.size, pending: this.#steps.pending, storeErrors: this.#outage.failures };
  }

  async #acquire(id: string, limit: number): Promise<Permit> {
    const ticket = { id, token: randomUuid(), wasSent: true, isInDoubt: false };
    this.#connection.interruptions.writeBackFirst();
    const outcome = await this.#steps.take(id, limit, ticket.token, this.#context.policy.maxWaitMs);
    if (outcome instanceof StoreFailure) {
      ticket.wasSent = ticket.isInDoubt = mayRunLate(outcome);
      return this.#decideAlone(ticket, limit, outcome.error);
    }
    const { holds, count, sentAt } = outcome;
    if (!holds) return new Permit(limit, count, false);
    if (this.#leases.isValid(sentAt)) return new Permit(limit, count, false, this.#hold(ticket, outcome));
    // Another process may have the place by now.
    const late = new RateLimiterError('STORE_TIMEOUT', "Redis's answer came after leaseSeconds had passed");
    this.#outage.noteFailure(new StoreFailure(late, true, false));
    return this.#decideAlone(ticket, limit, late);
  }

  #decideAlone(ticket: Ticket, limit: number, error: RateLimiterError): Permit {
    const { onStoreError, outageShare } = this.#context.policy;
    const count = this.#siblings.counts.of(ticket.id);
    const inForce = onStoreError === 'memory' ? shareOf(limit, outageShare) : limit;
    // A flood that overflows the queue must not earn a second allowance from memory.
    const fits = onStoreError === 'memory' && count < inForce && error.code !== 'QUEUE_FULL';
    if (fits || onStoreError === 'allow') return new Permit(inForce, count + 1, true, this.#hold(ticket));
    this.#leases.free(ticket);
    if (onStoreError === 'throw') throw error;
    return new Permit(inForce, count, true);
  }

  #hold(ticket: Ticket, grant?: Answer) {
    this.#siblings.counts.add(ticket.id, 1);
    return this.#leases.start(ticket, grant, () => this.#siblings.free(ticket.id));
  }
}
