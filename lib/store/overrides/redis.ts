import { endsWithin } from '../../common/tasks';
import { identityOf } from '../../common/weak';
import type { Override } from '../../model/override';
import type { StoreFailure } from '../failure';
import type { Keeper } from '../outage/keeper';
import type { RedisStore } from '../redis/store';
import type { OverrideBook } from './book';
import { OverrideCopy, type Reader } from './copy';
import { type Reading, StoredOverrides } from './stored';

/** One limiter's overrides on Redis. Decisions read the process's copy, and changes go to both. */
export class RedisOverrides implements OverrideBook, Reader {
  readonly #keeper: Keeper;
  readonly #redis: RedisStore;
  readonly #stored: StoredOverrides;
  readonly #copy: OverrideCopy;
  /** The connection's count when the copy was last checked for this limiter. */
  #recoveries: number;
  #catchingUp: Promise<unknown> | undefined;

  constructor(
    keeper: Keeper,
    readonly changed: () => void,
  ) {
    const { connection, keys, sharedCounts } = keeper.redis;
    this.#keeper = keeper;
    this.#redis = keeper.redis;
    this.#stored = new StoredOverrides(connection, keys);
    this.#copy = OverrideCopy.of(sharedCounts, connection.timers);
    this.#copy.readers.getOrCreate(identityOf(this), () => this);
    this.#recoveries = connection.recoveries;
  }

  get(id: string): Override | undefined {
    return this.#copy.get(id);
  }

  catchUp(): Promise<unknown> | undefined {
    const { transport, timers, recoveries } = this.#redis.connection;
    if (this.#catchingUp) return this.#catchingUp;
    if ((this.#isTrusted && recoveries === this.#recoveries) || !transport.isHealthy) return undefined;
    this.#recoveries = recoveries;
    const { maxWaitMs } = this.#redis.context.policy;
    // A read that was under way already may itself be too old.
    const refreshing = this.#copy
      .refresh(this)
      .then(() => (this.#isTrusted ? undefined : this.#copy.refresh(this)));
    const waiting = Number.isFinite(maxWaitMs)
      ? endsWithin(maxWaitMs, timers.timeout, refreshing)
      : refreshing;
    this.#catchingUp = waiting.then(() => {
      this.#catchingUp = undefined;
    });
    return this.#catchingUp;
  }

  async set(id: string, override: Omit<Override, 'until'>, ms: number): Promise<boolean> {
    const writing = await this.#ask(this.#stored.set(id, override, ms));
    const { until } = writing;
    if (until > 0) this.#copy.noteWrite(id, { ...override, until }, writing);
    return until > 0;
  }

  async clear(id: string): Promise<boolean> {
    const writing = await this.#ask(this.#stored.clear(id));
    this.#copy.noteWrite(id, undefined, writing);
    return writing.until > writing.now;
  }

  async list(): Promise<[string, Override][]> {
    const { now, overrides = [] } = await this.#ask(this.#stored.read());
    return [...overrides].filter(([, { until }]) => until > now);
  }

  /** Rejects with the cause if the overrides cannot be read. */
  async ready(): Promise<void> {
    const failure = await this.#copy.refresh(this);
    if (failure) throw failure;
  }

  close(): void {
    this.#copy.readers.delete(identityOf(this));
  }

  read(knownVersion: string): Promise<Reading> {
    const spans = this.#redis.context.policy.windows.map(({ ms }) => ms);
    return this.#stored.read(knownVersion, spans);
  }

  failed({ error }: StoreFailure): void {
    if (error?.code !== 'STORE_REFUSED' && error?.code !== 'WRONG_TYPE') return;
    const message = `overrides cannot be read, so decisions go on with those that this process last saw. ${error.message}`;
    this.#redis.context.warnings.once('OVERRIDES', message);
  }

  get #isTrusted(): boolean {
    return this.#redis.connection.timers.now() < this.#copy.trustedUntil;
  }

  /** `close` waits for the call. Its failure starts no outage, since decisions may still work. */
  #ask<Result>(call: Promise<Result>): Promise<Result> {
    return this.#keeper.after(call, () => call);
  }
}
