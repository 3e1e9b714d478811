// Gathers calls into batches. Limiters share one if their calls can share a command and a deadline.

import { RateLimiterError } from '../../common/errors';
import { WeakValues } from '../../common/weak';
import { CHECK, RESET } from '../../model/request';
import { MAX_CALLS } from '../../protocol/codec';
import type { Keys } from '../../protocol/keys';
import { type MaybePromise, StoreFailure } from '../store';
import type { Call } from './call';
import { Colocation } from './colocation';
import type { Connection } from './connection';
import { DeadlineWatcher } from './deadlines';
import { launch } from './flight';

const MIN_CALLS = 32;
const MAX_PENDING = 250_000;

const batchers = new WeakMap<Connection, WeakValues<string, Batcher>>();
const resolved = Promise.resolve();

/** Entries on several servers are only checked, and `consumeAll` then charges each, as on a cluster. */
async function dissolveUnless(isTogether: MaybePromise<boolean>, calls: readonly Call[]): Promise<boolean> {
  if (await isTogether) return true;
  for (const call of calls) call.request = { ...call.request, operation: CHECK, group: undefined };
  return false;
}

export class Batcher {
  readonly colocation: Colocation;
  readonly #connection: Connection;
  readonly #keys: Keys;
  readonly #deadlines: DeadlineWatcher;
  #calls: Call[] = [];
  /** For the groups among them that are not yet known to lie on one server. */
  readonly #groupChecks: Promise<boolean>[] = [];
  #startedAt = 0;
  #isFlushDue = false;
  /** The last of the batches that wait, in order, to learn whether their keys may share a command. */
  #lastHeld: Promise<void> | undefined;
  #overflow: StoreFailure | undefined;

  private constructor(connection: Connection, keys: Keys, maxWaitMs: number) {
    this.#connection = connection;
    this.#keys = keys;
    this.colocation = new Colocation(connection, keys);
    this.#deadlines = new DeadlineWatcher(connection, maxWaitMs);
  }

  static of(connection: Connection, keys: Keys, maxWaitMs: number): Batcher {
    const own = batchers.get(connection) ?? new WeakValues();
    batchers.set(connection, own);
    return own.obtain(
      `${maxWaitMs} ${keys.isZset} ${keys.prefix}`,
      () => new Batcher(connection, keys, maxWaitMs),
    );
  }

  send(call: Call): void {
    if (this.#connection.pending >= MAX_PENDING) {
      this.#refuse(call);
      return;
    }
    // Only a key's first call can remove a damaged value.
    if (call.request.operation === RESET) this.#flush();
    this.#add(call);
    this.#schedule(1);
  }

  /** The calls stay in one command. */
  sendGroup(calls: readonly Call[]): void {
    if (this.#connection.pending >= MAX_PENDING) {
      for (const call of calls) this.#refuse(call);
      return;
    }
    if (this.#calls.length + calls.length > MAX_CALLS) this.#flush();
    const isTogether = this.colocation.holdsGroup(calls);
    if (isTogether !== true) this.#groupChecks.push(dissolveUnless(isTogether, calls));
    for (const call of calls) this.#add(call);
    this.#schedule(calls.length);
  }

  #refuse(call: Call): void {
    this.#overflow ??= new StoreFailure(
      new RateLimiterError('QUEUE_FULL', `${MAX_PENDING} calls already wait for Redis`),
      false,
      false,
    );
    call.caller.failed(call, this.#overflow);
  }

  #add(call: Call): void {
    if (this.#calls.push(call) === 1) this.#startedAt = this.#connection.timers.now();
    this.#connection.pending++;
  }

  #schedule(added: number): void {
    const { length } = this.#calls;
    const { pending, timers } = this.#connection;
    // A share of the pending calls goes at once, so that Redis works on it while Node fills the next.
    if (length === MAX_CALLS || (length >= MIN_CALLS && 4 * length >= pending)) {
      this.#flush();
    } else if (!this.#isFlushDue) {
      this.#isFlushDue = true;
      // A lone call leaves at once. Under load, the rest of this turn's calls join the batch.
      if (pending === added) void resolved.then(this.#flushWhenDue);
      else timers.nextTurn(this.#flushWhenDue);
    }
  }

  readonly #flushWhenDue = (): void => {
    this.#isFlushDue = false;
    this.#flush();
  };

  #flush(): void {
    const calls = this.#calls;
    if (calls.length === 0) return;
    this.#calls = [];
    const [{ id, keys }] = calls;
    const hasOneKey = calls.every((call) => call.id === id && call.keys === keys);
    let mayShare = hasOneKey || this.colocation.allowsBatch(calls);
    if (this.#groupChecks.length > 0)
      mayShare = Promise.all([mayShare, ...this.#groupChecks.splice(0)]).then((all) => !all.includes(false));
    this.#launchInTurn(calls, mayShare);
  }

  #launchInTurn(calls: readonly Call[], mayShare: MaybePromise<boolean>): void {
    const batch = this.#deadlines.watch(calls, this.#startedAt);
    if (!this.#lastHeld && typeof mayShare === 'boolean') {
      launch(this.#connection, batch, !mayShare);
      return;
    }
    const held: Promise<void> = Promise.all([mayShare, this.#lastHeld]).then(([isOneServer]) => {
      if (this.#lastHeld === held) this.#lastHeld = undefined;
      if (batch.calls.length > 0) launch(this.#connection, batch, !isOneServer);
    });
    this.#lastHeld = held;
  }
}
