// A process's copy of the overrides of the limiters that share counts. It asks Redis every second whether they changed.

import { Chore } from '../../common/chore';
import { detached } from '../../common/recent';
import type { Timers } from '../../common/timers';
import { WeakValues } from '../../common/weak';
import type { Override } from '../../model/override';
import type { StoreFailure } from '../failure';
import { type Reading, UNKNOWN_VERSION, type Writing } from './stored';

const POLL_MS = 1000;
/** An older copy is not trusted, as after a platform has frozen the process. */
const TRUSTED_MS = 2000;
/** An app may make a limiter for each request, so the copy outlives them. */
const LINGER_MS = 600_000;

/** An open limiter's way to Redis. */
export interface Reader {
  read(knownVersion: string): Promise<Reading>;
  /** Hears that overrides have changed. */
  changed(): void;
  failed(failure: StoreFailure): void;
}

const copies = new WeakValues<string, OverrideCopy>();

export class OverrideCopy {
  readonly readers = new WeakValues<number, Reader>();
  /** By the timers' clock. */
  trustedUntil = Number.NEGATIVE_INFINITY;
  readonly #timers: Timers;
  readonly #polling: Chore;
  #overrides = new Map<string, Override>();
  #version = '';
  #redisLeadMs = 0;
  #reading: Promise<StoreFailure | undefined> | undefined;
  /** What this process has written while a read is under way, which that read may not show. */
  readonly #writtenMeanwhile = new Map<string, Override | undefined>();

  private constructor(timers: Timers) {
    this.#timers = timers;
    this.#polling = new Chore(timers, POLL_MS, async () => {
      // The newest, since an older limiter's client is likelier to be closed.
      const reader = this.readers.values().at(-1);
      if (reader) await this.refresh(reader);
      return timers.now() < this.trustedUntil + LINGER_MS;
    });
  }

  static of(counts: string, timers: Timers): OverrideCopy {
    return copies.getOrCreate(counts, () => new OverrideCopy(timers));
  }

  get(id: string): Override | undefined {
    const override = this.#overrides.get(id);
    return override && override.until > this.#timers.now() + this.#redisLeadMs ? override : undefined;
  }

  /** Resolves to the failure, if there was one. Calls that overlap share one read. */
  refresh(reader: Reader): Promise<StoreFailure | undefined> {
    this.#reading ??= this.#read(reader);
    return this.#reading;
  }

  /** Applies a change that this process has made in Redis. */
  noteWrite(id: string, override: Override | undefined, { now, versionBefore, version }: Writing): void {
    this.#redisLeadMs = now - this.#timers.now();
    if (versionBefore === this.#version) this.#version = version;
    if (this.#reading) this.#writtenMeanwhile.set(id, override);
    this.#put(id, override);
    this.#tellReaders();
    this.#polling.schedule();
  }

  async #read(reader: Reader): Promise<StoreFailure | undefined> {
    const sentAt = this.#timers.now();
    try {
      const { now, version, overrides } = await reader.read(this.#version);
      [this.#redisLeadMs, this.trustedUntil] = [now - this.#timers.now(), sentAt + TRUSTED_MS];
      if (overrides) this.#replace(overrides, version);
      return undefined;
    } catch (failure) {
      // Decisions go on with the copy as it is, and do not each wait for another try.
      this.trustedUntil = this.#timers.now() + TRUSTED_MS;
      reader.failed(failure as StoreFailure);
      return failure as StoreFailure;
    } finally {
      this.#reading = undefined;
      this.#writtenMeanwhile.clear();
      this.#polling.schedule();
    }
  }

  #replace(overrides: Map<string, Override>, version: string): void {
    this.#overrides = overrides;
    this.#version = this.#writtenMeanwhile.size > 0 ? UNKNOWN_VERSION : version;
    for (const [id, override] of this.#writtenMeanwhile) this.#put(id, override);
    this.#tellReaders();
  }

  #put(id: string, override: Override | undefined): void {
    if (override) this.#overrides.set(detached(id), override);
    else this.#overrides.delete(id);
  }

  #tellReaders(): void {
    for (const reader of this.readers.values()) reader.changed();
  }
}
