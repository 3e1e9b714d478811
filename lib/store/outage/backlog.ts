// What Redis has yet to take from the limiters of this process that share counts. It is tried every second.

import { Chore } from '../../common/chore';
import { weightOf } from '../../common/recent';
import { warn } from '../../common/warnings';
import { identityOf, WeakValues } from '../../common/weak';
import { CLAIM_ALERT, OVERDRAW, TOO_OLD } from '../../model/request';
import type { Platform } from '../../platform/platform';
import type { StoreFailure } from '../failure';
import type { Clock } from '../memory/clock';
import type { RedisStore } from '../redis/store';
import { isBackfill, send, unitsOf, type Write } from './write';

const CAPACITY = 100_000;
/** The oldest writes are dropped in bulk, since a Map is slow to find its front after single deletions. */
const DROPPED_AT_ONCE = 1000;
/** Leaves the connection to decisions too. */
const SENT_AT_ONCE = 512;
const RETRY_MS = 1000;
/** At the end, writes are retried for longer than the longest pause between attempts to connect. */
const [LAST_TRY_PAUSE_MS, LAST_TRY_MS, LAST_WRITE_MS] = [100, 1000, 5000];

/** An open limiter's way to Redis. */
export interface Writer {
  readonly redis: RedisStore;
  /** False where no Redis was configured and none has answered, so that nothing is missed there. */
  readonly isRedisExpected: boolean;
}

interface WritesOfId {
  readonly all: Set<Write>;
  newestHit?: Write;
}

export class Backlog {
  /** Units that are kept now, and units that had to be dropped. */
  readonly gauges = { unwritten: 0, dropped: 0 };
  readonly #platform: Platform;
  readonly #name: string;
  readonly #clock: Clock;
  /** Oldest first. */
  readonly #byToken = new Map<string, Write>();
  readonly #byId = new Map<string, WritesOfId>();
  readonly #catchingUp = new Map<string, Promise<void>>();
  #weight = 0;
  /** The limiters that have kept something. Only `#writer` is held strongly, and only while anything is kept. */
  readonly #writers = new WeakValues<number, Writer>();
  #writer: Writer | undefined;
  #stopWatchingExit: (() => void) | undefined;
  /** Writes that expire in one turn share a warning. */
  readonly #expired: Write[] = [];
  readonly #retry: Chore;
  #round: Promise<void> = Promise.resolve();

  constructor(platform: Platform, name: string, clock: Clock) {
    this.#platform = platform;
    this.#name = name;
    this.#clock = clock;
    this.#retry = new Chore(platform.timers, RETRY_MS, () => this.sendAll().then(() => this.#weight > 0));
  }

  has(id: string): boolean {
    return this.#weight > 0 && this.#byId.has(id);
  }

  find(token: string): Write | undefined {
    return this.#byToken.get(token);
  }

  newestHitOf(id: string): Write | undefined {
    return this.#byId.get(id)?.newestHit;
  }

  keep(write: Write, writer: Writer): void {
    this.#writer = this.#writers.getOrCreate(identityOf(writer), () => writer);
    const own = this.#byId.get(write.id) ?? { all: new Set() };
    own.all.add(write);
    if (isBackfill(write)) own.newestHit = write;
    this.#byId.set(write.id, own);
    this.#byToken.set(write.token, write);
    this.#weight += weightOf(write.id);
    this.gauges.unwritten += unitsOf(write);
    this.#stopWatchingExit ??= this.#platform.beforeExit(() => this.#finish('the process is ending'));
    this.#retry.schedule();
    if (this.#weight > CAPACITY)
      this.#drop(first(DROPPED_AT_ONCE, this.#byToken.values()), `${CAPACITY} writes already wait for it`);
  }

  /** Adds units to a hit, or takes some off. False if the hit can no longer change. */
  resize(write: Write | undefined, units: number, now: number): boolean {
    if (!write || !isBackfill(write) || write.hit.isFixed || write.sending) return false;
    write.hit.units += units;
    if (units > 0) write.hit.at = now;
    this.gauges.unwritten += units;
    return true;
  }

  /** Tries the id's writes. One goes first and alone, so that a Redis which refuses them gets no flood. */
  catchUp(id: string, { redis }: Writer): Promise<void> {
    const known = this.#catchingUp.get(id);
    if (known) return known;
    const next = (count: number) => first(count, this.#byId.get(id)?.all ?? []);
    const sendInTurn = async () => {
      for (let writes = next(1); writes.length > 0; writes = next(SENT_AT_ONCE))
        if ((await Promise.all(writes.map((write) => this.#send(write, redis)))).some(Boolean)) return;
    };
    const catchingUp = sendInTurn().finally(() => this.#catchingUp.delete(id));
    this.#catchingUp.set(id, catchingUp);
    return catchingUp;
  }

  /** For an id that was reset. */
  forget(id: string): void {
    for (const write of this.#byId.get(id)?.all ?? []) this.#discard(write);
  }

  /** Tries every write once. Rounds take turns. */
  sendAll(until = Number.POSITIVE_INFINITY): Promise<void> {
    this.#round = this.#round.then(async () => {
      const writes = [...this.#byToken.values()];
      for (let at = 0; at < writes.length && this.#platform.timers.now() < until; at += SENT_AT_ONCE) {
        const redis = this.#writer?.redis;
        const sending = writes.slice(at, at + SENT_AT_ONCE).map((write) => redis && this.#send(write, redis));
        if ((await Promise.all(sending)).every((failure) => failure?.isOutage)) return;
      }
    });
    return this.#round;
  }

  /** For a limiter that closes: tries its writes once more. The last limiter tries for longer, then drops the rest. */
  async leave(writer: Writer): Promise<void> {
    if (!this.#writers.get(identityOf(writer))) return;
    this.#writers.delete(identityOf(writer));
    await this.sendAll(this.#platform.timers.now() + LAST_WRITE_MS);
    if (this.#writer === writer && this.#writers.values().length === 0)
      await this.#finish('the limiter is closed');
    if (this.#writer === writer) [this.#writer] = this.#writers.values();
  }

  async #finish(cause: string): Promise<void> {
    const { timers } = this.#platform;
    const [writer, start] = [this.#writer, timers.now()];
    while (writer?.isRedisExpected && this.#writer === writer && timers.now() < start + LAST_TRY_MS) {
      await new Promise<void>((resolve) => timers.timeout(LAST_TRY_PAUSE_MS, resolve));
      await this.sendAll(start + LAST_WRITE_MS);
    }
    // Another limiter may have taken over meanwhile.
    if (this.#writer === writer) this.#drop([...this.#byToken.values()], cause);
  }

  /** Resolves to the failure, if there was one. */
  #send(write: Write, redis: RedisStore): Promise<StoreFailure | undefined> | undefined {
    if (!this.#holds(write)) return undefined;
    write.sending ??= this.#try(write, redis).finally(() => {
      write.sending = undefined;
    });
    return write.sending;
  }

  async #try(write: Write, redis: RedisStore): Promise<StoreFailure | undefined> {
    try {
      const now = this.#clock.inBackground();
      const result = now < write.until ? await send(redis, write, now) : TOO_OLD;
      // A refund comes too late only once its hit has expired.
      if (result === TOO_OLD && write.request.operation === OVERDRAW) this.#dropExpired(write);
      if (write.request.operation === CLAIM_ALERT && result >= 0) write.request.onResult(result);
      this.#remove(write);
      return undefined;
    } catch (thrown) {
      const failure = thrown as StoreFailure;
      if (write.hit && failure.mayHaveRun) write.hit.isFixed = true;
      return failure;
    }
  }

  #dropExpired(write: Write): void {
    if (this.#expired.push(write) > 1) return;
    this.#platform.timers.nextTurn(() =>
      this.#report(this.#expired.splice(0), 'it stayed away for longer than a receipt is good'),
    );
  }

  #drop(writes: readonly Write[], cause: string): void {
    if (this.#writer?.isRedisExpected) this.#report(writes, cause);
    for (const write of writes) this.#discard(write);
  }

  #report(writes: readonly Write[], cause: string): void {
    const units = writes.reduce((sum, write) => sum + unitsOf(write), 0);
    if (units === 0) return;
    this.gauges.dropped += units;
    warn(
      'DROPPED',
      `dropped ${units} units of usage and corrections that Redis did not take from the limiter '${this.#name}', since ${cause}.`,
    );
  }

  #discard(write: Write): void {
    this.#remove(write);
    // So that a later correction does not write it after all.
    if (isBackfill(write)) write.hit.units = 0;
  }

  #holds(write: Write): boolean {
    return this.#byToken.get(write.token) === write;
  }

  #remove(write: Write): void {
    if (!this.#holds(write)) return;
    const own = this.#byId.get(write.id) as WritesOfId;
    own.all.delete(write);
    if (own.all.size === 0) this.#byId.delete(write.id);
    this.#byToken.delete(write.token);
    this.#weight -= weightOf(write.id);
    this.gauges.unwritten -= unitsOf(write);
    if (write.hit) write.hit.isFixed = true;
    if (this.#weight > 0) return;
    this.#stopWatchingExit?.();
    [this.#writer, this.#stopWatchingExit] = [undefined, undefined];
  }
}

function first<Item>(count: number, items: Iterable<Item>): Item[] {
  const taken = [];
  for (const item of items) if (taken.push(item) === count) break;
  return taken;
}
