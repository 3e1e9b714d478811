// The store that asks Redis every time, and fails with a `StoreFailure` when that does not answer.

import { PendingCount } from '../../common/pending-count';
import { detached } from '../../common/recent';
import { chargeOf, readDecision, standingOf } from '../../model/decision';
import type { Change, DecisionRequest, Leaving, Once, Retirement } from '../../model/request';
import {
  ACQUIRE,
  CLAIM_ALERT,
  firstTry,
  isCorrection,
  isDecision,
  mayAlert,
  RESEND_MS,
  RETIRE,
  type Request,
} from '../../model/request';
import { codecOf } from '../../protocol/codec';
import { Keys } from '../../protocol/keys';
import { type Reply, textOf } from '../../protocol/resp';
import type { Decision } from '../../public';
import { destinationOf } from '../../transport/destination';
import type { StoreFailure } from '../failure';
import type { AlertWatcher, StoreContext } from '../store';
import { Batcher } from './batcher';
import type { Call, Caller } from './call';
import { refuseClashes } from './clashes';
import { Connection } from './connection';

/** Markers are retired in rounds, since Redis pays far more for a command than for one more call in it. */
const RETIREMENT_ROUND_MS = 1000;

export class RedisStore implements Caller {
  readonly keys: Keys;
  readonly connection: Connection;
  /** Equal for limiters that take the same way to Redis. */
  readonly target: string;
  /** Equal for limiters that are sure to share counts. */
  readonly sharedCounts: string;
  /** Equal for limiters that may, since some destinations do not show which database they lead to. */
  readonly counts: string;
  readonly calls = new PendingCount();
  /** The calls whose answers have yet to be checked for alerts. */
  readonly #raising = new PendingCount();
  readonly #batcher: Batcher;
  readonly #retirements: [id: string, Retirement][] = [];
  readonly #leaveKeyspace: () => void;
  #prefetchCalls = 0;

  constructor(readonly context: StoreContext) {
    const { platform, policy } = context;
    const destination = destinationOf(platform, policy.redis);
    const { key, place, keyPrefix } = destination;
    this.keys = new Keys({ ...policy, prefix: keyPrefix + policy.prefix }, codecOf(platform).hash);
    this.target = key;
    this.sharedCounts = `${this.keys.keyspace} ${place ?? key}`;
    this.counts = `${this.keys.keyspace} ${place}`;
    this.#leaveKeyspace = refuseClashes(this.sharedCounts, policy);
    this.connection = Connection.acquire(platform, destination, policy.timeoutMs);
    this.#batcher = Batcher.of(this.connection, this.keys, policy);
  }

  /** The calls that await Redis, without those that prefetch. */
  get pending(): number {
    return this.calls.count - this.#prefetchCalls;
  }

  decide(id: string, request: DecisionRequest): Promise<Decision> {
    return this.#send(id, request);
  }

  change(id: string, request: Change): Promise<number> {
    // In foreign keys each hit has a name, so no change to one can run twice.
    if (request.policy.rule.hasForeignKeys) return this.#send(id, { ...request, once: undefined });
    if (!isCorrection(request) && request.operation !== CLAIM_ALERT) return this.#send(id, request);
    // A client may send a command twice, and a second refund would take another call's units.
    const once = request.once ?? (this.connection.transport.resends ? firstTry(request) : undefined);
    if (once === undefined || once.kind === 'receipt') return this.#send(id, request);
    return this.#send<number>(id, { ...request, once }).then((units) => {
      if (once.kind === 'first try' && units >= 0) this.#retire(id, request, once);
      return Math.max(0, units);
    });
  }

  /** A place that this misses still ends by itself. */
  leavePlace(id: string, request: Leaving): void {
    this.#send(id, request).catch(() => {});
  }

  /** Sends the calls that have joined the group. */
  sendGroup(group: unknown[]): void {
    this.#batcher.sendGroup(group as Call[]);
  }

  /** Tries all that the script may need, which names a cause better, and then the script. Nobody has the id. */
  rehearse(probe: Request): Promise<void> {
    const id = `ready:${Math.random()}`;
    return this.calls.during(async () => {
      const { reply, server } = await this.connection.runScript(
        'rehearsal',
        [this.keys.of(id)],
        [probe.policy.rule.script],
      );
      const [command, error] = reply as Reply[];
      if (command) throw this.connection.refusal(server, `${textOf(error)} (on ${textOf(command)})`);
      await this.#send(id, probe);
    });
  }

  /** Waits for the calls that await Redis, and lets go of the connection. */
  async close(): Promise<void> {
    this.#sendRetirements();
    await this.#raising.drain();
    await this.calls.drain();
    this.#leaveKeyspace();
    this.connection.release();
  }

  answered(call: Call, answer: Float64Array, at: number): void {
    const { id, request, resolve } = call;
    if (isDecision(request)) {
      resolve(readDecision(id, request, answer, at, false) as never);
    } else {
      if (mayAlert(request)) call.standing = standingOf(request, answer, at);
      if (request.operation === ACQUIRE) request.onTime?.(answer[at + 1]);
      resolve(answer[at] as never);
    }
    this.#end(request);
  }

  failed({ request, reject }: Call, failure: StoreFailure): void {
    reject(failure);
    this.#end(request);
  }

  overloaded(): void {
    const { timeoutMs, maxWaitMs, onStoreError } = this.context.policy;
    const remedy = Number.isFinite(maxWaitMs)
      ? `Those that reach maxWaitMs of ${maxWaitMs} get the answer of onStoreError: '${onStoreError}'.`
      : 'Set maxWaitMs to bound the wait.';
    const waited = Math.min(timeoutMs, maxWaitMs);
    this.context.warnings.once(
      'OVERLOAD',
      `calls wait over ${waited} ms, since Redis or the link to it cannot keep up. ${remedy}`,
    );
  }

  /** Removes an answered first try's marker. Otherwise each settlement would leave a key for long. */
  #retire(id: string, request: Change, once: Once): void {
    const { transport, timers } = this.connection;
    const ms = transport.resends ? RESEND_MS : 0;
    if (once.ms <= ms) return;
    const count = this.#retirements.push([
      detached(id),
      { ...request, operation: RETIRE, once: { ...once, ms } },
    ]);
    if (count === 1) timers.unrefTimeout(RETIREMENT_ROUND_MS, () => this.#sendRetirements());
  }

  /** A marker that this misses still expires. */
  #sendRetirements(): void {
    for (const [id, request] of this.#retirements.splice(0)) this.#send(id, request).catch(() => {});
  }

  #send<Result>(id: string, request: Request): Promise<Result> {
    this.calls.begin();
    if (request.isPrefetch) this.#prefetchCalls++;
    let call!: Call;
    const result = new Promise<Result>((resolve, reject) => {
      call = { caller: this, keys: this.keys, id, request, resolve, reject, isSettled: false };
    });
    const { alerts } = this.context.observers;
    const watched = alerts?.isHeard && mayAlert(request) ? this.#raiseAfter(result, call, alerts) : result;
    if (request.group) request.group.push(call);
    else this.#batcher.send(call);
    return watched;
  }

  /** The call resolves after its alerts, whose listeners run in its async context. */
  #raiseAfter<Result>(answer: Promise<Result>, call: Call, alerts: AlertWatcher): Promise<Result> {
    this.#raising.begin();
    return answer.then(
      (result) => {
        const raising = alerts.raise(call.id, call.request, call.standing ?? chargeOf(result)?.standing);
        this.#raising.end();
        return raising ? raising.then(() => result) : result;
      },
      (failure) => {
        this.#raising.end();
        throw failure;
      },
    );
  }

  #end({ isPrefetch }: Request): void {
    if (isPrefetch) this.#prefetchCalls--;
    this.calls.end();
  }
}
