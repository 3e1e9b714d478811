// Gathers calls into batches. Limiters share one if their calls can share a command and a deadline.

import { WeakValues } from '../../common/weak';
import type { Policy } from '../../model/policy';
import { ACQUIRE, CHECK, type DecisionRequest, isReset } from '../../model/request';
import { MAX_CALLS } from '../../protocol/calls';
import type { Keys } from '../../protocol/keys';
import type { MaybePromise } from '../store';
import type { Call } from './call';
import { Colocation } from './colocation';
import type { Connection } from './connection';
import { type Batch, DeadlineWatcher } from './deadlines';
import { launch } from './flight';

/** The larger size bounds how long one script call holds Redis. */
const [MIN_BATCH, MAX_BATCH] = [32, 128];

const batchers = new WeakMap<Connection, WeakValues<string, Batcher>>();
const resolved = Promise.resolve();

/** Entries on several servers are only checked, and `consumeAll` then charges each, as on a cluster. */
async function dissolveUnless(isTogether: MaybePromise<boolean>, calls: readonly Call[]): Promise<boolean> {
  if (await isTogether) return true;
  for (const call of calls)
    call.request = { ...(call.request as DecisionRequest), operation: CHECK, group: undefined };
  return false;
}

export class Batcher {
  readonly #colocation: Colocation;
  readonly #connection: Connection;
  readonly #deadlines: DeadlineWatcher;
  #calls: Call[] = [];
  readonly #urgentCalls: Call[] = [];
  /** For each group in `#calls` that is not yet known to lie on one server, whether it does. */
  readonly #groupChecks: Promise<boolean>[] = [];
  #startedAt = 0;
  #isFlushDue = false;
  /** The last batch that is held back. Later ones wait behind it, to keep the order. */
  #lastHeld: Promise<void> | undefined;

  private constructor(connection: Connection, keys: Keys, maxWaitMs: number) {
    this.#connection = connection;
    this.#colocation = new Colocation(connection, keys);
    this.#deadlines = new DeadlineWatcher(connection, maxWaitMs);
  }

  static of(connection: Connection, keys: Keys, { maxWaitMs, rule }: Policy): Batcher {
    const own = batchers.get(connection) ?? new WeakValues();
    batchers.set(connection, own);
    return own.getOrCreate(
      `${maxWaitMs} ${rule.script} ${keys.prefix}`,
      () => new Batcher(connection, keys, maxWaitMs),
    );
  }

  send(call: Call): void {
    if (call.request.isUrgent) {
      this.#connection.pending++;
      if (this.#urgentCalls.push(call) === MAX_CALLS) this.#flushUrgent();
      else this.#flushSoon(1);
    } else if (this.#connection.overflow) {
      call.caller.failed(call, this.#connection.overflow);
    } else {
      // Only a key's first call in a batch can remove a damaged value.
      if (isReset(call.request)) this.#flush();
      this.#add(call);
      this.#schedule(1);
    }
  }

  /** The calls stay in one command. */
  sendGroup(calls: readonly Call[]): void {
    const { overflow } = this.#connection;
    if (overflow) {
      for (const call of calls) call.caller.failed(call, overflow);
      return;
    }
    if (this.#calls.length + calls.length > MAX_BATCH) this.#flush();
    const isTogether = this.#colocation.holdsGroup(calls);
    if (isTogether !== true) this.#groupChecks.push(dissolveUnless(isTogether, calls));
    for (const call of calls) this.#add(call);
    this.#schedule(calls.length);
  }

  #add(call: Call): void {
    if (this.#calls.push(call) === 1) this.#startedAt = this.#connection.timers.now();
    this.#connection.pending++;
  }

  #schedule(added: number): void {
    const { length } = this.#calls;
    // A share of the pending calls goes at once, so that Redis works on it while Node fills the next.
    if (length === MAX_BATCH || (length >= MIN_BATCH && 4 * length >= this.#connection.pending))
      this.#flush();
    else this.#flushSoon(added);
  }

  #flushSoon(added: number): void {
    if (this.#isFlushDue) return;
    this.#isFlushDue = true;
    // A lone call leaves at once. Under load, the rest of this turn's calls join the batch.
    if (this.#connection.pending === added) void resolved.then(this.#flushWhenDue);
    else this.#connection.timers.nextTurn(this.#flushWhenDue);
  }

  readonly #flushWhenDue = (): void => {
    this.#isFlushDue = false;
    this.#flush();
  };

  /** These calls are never held back. Until their keys are known to lie on one server, each key goes alone. */
  #flushUrgent(): void {
    const calls = this.#urgentCalls.splice(0);
    const batch = this.#deadlines.watch(calls, this.#connection.timers.now(), true);
    launch(batch, this.#mayShareCommand(calls) !== true);
  }

  #flush(): void {
    const calls = this.#calls;
    // A new permit must not take the place of one that Redis has lost in a restart.
    const writingBack =
      calls[0]?.request.operation === ACQUIRE ? this.#connection.interruptions.writeBackFirst() : undefined;
    if (this.#urgentCalls.length > 0) this.#flushUrgent();
    if (calls.length === 0) return;
    this.#calls = [];
    const batch = this.#deadlines.watch(calls, this.#startedAt, false);
    const mayShare = this.#mayShareCommand(calls);
    // Later batches wait behind a held one, so a batch that waits for something else lets the loop turn too.
    const delay = writingBack ?? this.#connection.transport.turns?.overdueTurn(this.#startedAt);
    if (typeof mayShare === 'boolean' && !this.#lastHeld && !delay && this.#groupChecks.length === 0)
      launch(batch, !mayShare);
    else this.#hold(batch, Promise.all([mayShare, ...this.#groupChecks.splice(0), delay, this.#lastHeld]));
  }

  #mayShareCommand(calls: readonly Call[]): MaybePromise<boolean> {
    const [{ id, keys }] = calls;
    return calls.every((call) => call.id === id && call.keys === keys) || this.#colocation.allowsBatch(calls);
  }

  /** Any false among the `findings` means that the keys may not share a command. */
  #hold(batch: Batch, findings: Promise<unknown[]>): void {
    const held: Promise<void> = findings.then((all) => {
      if (this.#lastHeld === held) this.#lastHeld = undefined;
      if (batch.calls.length > 0) launch(batch, all.includes(false));
    });
    this.#lastHeld = held;
  }
}
