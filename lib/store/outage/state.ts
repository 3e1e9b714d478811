// Whether Redis is failing a limiter. Listeners hear once when that starts, and once when it ends.

import { warn } from '../../common/warnings';
import { identityOf } from '../../common/weak';
import type { StoreErrorPolicy } from '../../public';
import type { StoreFailure } from '../failure';
import type { Connection } from '../redis/connection';
import type { StoreContext } from '../store';

const CONSEQUENCE: Record<StoreErrorPolicy, string> = {
  memory: 'limiting per process',
  allow: 'allowing every call',
  deny: 'denying every call',
  throw: 'rejecting every call',
};
/** One node of a cluster may refuse writes while the others take them. */
const CLUSTER_CALM_MS = 1000;

/** What limiters that share counts also share, so that an outage gives them one warning. */
interface Warned {
  hasWarned: boolean;
  keep(): void;
}

export class Outage {
  /** How many calls Redis did not answer. */
  failures = 0;
  readonly #context: StoreContext;
  readonly #connection: Connection;
  readonly #shared: Warned;
  #isOngoing = false;
  #isClosed = false;
  #awaitsCalm = false;
  #refusedAt: number | undefined;
  /** The time of the last refusal after which a write succeeded. */
  #wroteAfter: number | undefined;

  constructor(context: StoreContext, connection: Connection, shared: Warned) {
    this.#context = context;
    this.#connection = connection;
    this.#shared = shared;
  }

  /** Notes how the call ends. `writes` says whether its success shows that Redis takes writes. */
  async watch<Result>(call: Result | Promise<Result>, writes: boolean): Promise<Result> {
    try {
      const result = await call;
      this.noteAnswer(writes);
      return result;
    } catch (failure) {
      this.noteFailure(failure as StoreFailure);
      throw failure;
    }
  }

  noteAnswer(wrote: boolean): void {
    this.#connection.presence.isKnown = true;
    if (!this.#isOngoing && !this.#shared.hasWarned) return;
    const { transport, isCluster } = this.#connection;
    if (!transport.isHealthy) return;
    // Reads pass at maxmemory and on a replica, so they prove nothing.
    if (!wrote && (this.#refusedAt !== undefined || !this.#isOngoing)) return;
    if (!isCluster || this.#refusedAt === undefined) {
      this.#end();
    } else {
      this.#wroteAfter = this.#refusedAt;
      if (!this.#awaitsCalm) this.#awaitCalm();
    }
  }

  noteFailure({ error, isOutage }: StoreFailure): void {
    const { policy, observers, warnings } = this.#context;
    const setting = `onStoreError: '${policy.onStoreError}'`;
    this.failures++;
    if (error.code === 'STORE_REFUSED') this.#connection.presence.isKnown = true;
    if (error.code === 'WRONG_TYPE' || error.code === 'QUEUE_FULL') {
      warnings.once(error.code, `${error.message}. Only such calls get the answer of ${setting}.`);
    }
    if (!isOutage || this.#isClosed) return;
    // A connection can be well and still refuse this limiter's keys, so only a write ends that.
    if (error.code === 'STORE_REFUSED') this.#refusedAt = this.#connection.timers.now();
    this.#shared.keep();
    if (this.#isOngoing) return;
    this.#isOngoing = true;
    this.#connection.onRecovery.getOrCreate(identityOf(this), () => this.#onRecovery);
    if (observers.degraded(error) || this.#shared.hasWarned) return;
    this.#shared.hasWarned = true;
    warn(
      'DEGRADED',
      `${error.message}. Now ${CONSEQUENCE[policy.onStoreError]} until it answers (name: '${policy.name}', ${setting}).`,
    );
  }

  /** Which of `onStoreError`'s answers a failed decision gets. Under `'throw'` it throws. */
  answerTo({ error }: StoreFailure): 'memory' | 'allow' | 'deny' {
    const { onStoreError } = this.#context.policy;
    if (onStoreError === 'throw') throw error;
    // A flood that overflows the queue must not earn a second allowance from memory.
    return onStoreError === 'memory' && error.code === 'QUEUE_FULL' ? 'deny' : onStoreError;
  }

  close(): void {
    [this.#isClosed, this.#isOngoing] = [true, false];
    this.#connection.onRecovery.delete(identityOf(this));
  }

  #awaitCalm(): void {
    const { transport, timers } = this.#connection;
    const refusedAt = this.#refusedAt;
    this.#awaitsCalm = true;
    timers.unrefTimeout(CLUSTER_CALM_MS, () => {
      this.#awaitsCalm = false;
      if (this.#refusedAt === refusedAt) this.#refusedAt = undefined;
      // A write has succeeded since the newer refusal. No other call may come to start this wait again.
      else if (this.#refusedAt !== undefined && this.#refusedAt === this.#wroteAfter) this.#awaitCalm();
      if (transport.isHealthy) this.#onRecovery();
    });
  }

  readonly #onRecovery = (): void => {
    if (this.#refusedAt === undefined) this.#end();
  };

  #end(): void {
    this.#shared.hasWarned = false;
    if (!this.#isOngoing) return;
    [this.#isOngoing, this.#refusedAt] = [false, undefined];
    this.#connection.onRecovery.delete(identityOf(this));
    this.#context.observers.recovered();
  }
}
