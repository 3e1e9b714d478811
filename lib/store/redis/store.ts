// The store that asks Redis every time, and fails with a `StoreFailure` when that does not answer.

import { PendingCount } from '../../common/pending-count';
import { readDecision } from '../../model/decision';
import type { Policy } from '../../model/policy';
import type { Change, DecisionRequest } from '../../model/request';
import { firstTry, isCorrection, isDecision, PEEK, plainRequest, type Request } from '../../model/request';
import type { Keys } from '../../protocol/keys';
import { type Reply, textOf } from '../../protocol/resp';
import type { Decision } from '../../public';
import type { StoreFailure } from '../failure';
import type { Group, StoreContext } from '../store';
import { Batcher } from './batcher';
import type { Call, Caller } from './call';
import type { Connection } from './connection';
import { Markers } from './markers';

class CallGroup implements Group {
  readonly calls: Call[] = [];

  constructor(readonly batcher: Batcher) {}

  send(): void {
    this.batcher.sendGroup(this.calls);
  }
}

const keysByPolicy = new WeakMap<Policy, Keys>();

export class RedisStore implements Caller {
  readonly keys: Keys;
  readonly calls = new PendingCount();
  readonly #context: StoreContext;
  readonly #connection: Connection;
  readonly #batcher: Batcher;
  readonly #markers: Markers;
  #prefetchCalls = 0;

  constructor(context: StoreContext, connection: Connection, keys: Keys) {
    this.keys = keys;
    keysByPolicy.set(context.policy, keys);
    this.#context = context;
    this.#connection = connection;
    this.#batcher = Batcher.of(connection, keys, context.policy);
    this.#markers = new Markers(connection, (id, request) => this.#send(id, request));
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
    if (!isCorrection(request)) return this.#send(id, request);
    // A client may send a command twice, and a second refund would take another call's units.
    const once = request.once ?? (this.#connection.transport.resends ? firstTry(request) : undefined);
    if (once === undefined || once.kind === 'receipt') return this.#send(id, request);
    return this.#send<number>(id, { ...request, once }).then((units) => {
      if (once.kind === 'first try' && units >= 0) this.#markers.retire(id, request, once);
      return Math.max(0, units);
    });
  }

  /** Resolves once no call awaits Redis. */
  async close(): Promise<void> {
    this.#markers.flush();
    await this.calls.drain();
  }

  openGroup(policies: readonly Policy[]): Group | undefined {
    const { colocation } = this.#batcher;
    const mayShare = policies.every((policy) => colocation.allowsGroup(keysByPolicy.get(policy) as Keys));
    return mayShare ? new CallGroup(this.#batcher) : undefined;
  }

  /** Tries the script, then every command that it may need, on an id that nobody has. */
  async rehearse(): Promise<void> {
    const { policy } = this.#context;
    const id = `ready:${Math.random()}`;
    // `close` must wait for both steps.
    this.calls.begin();
    try {
      await this.#send(id, plainRequest(policy, PEEK));
      const key = this.keys.of(id);
      const { reply, server } = await this.#connection.runScript('rehearsal', [key], [policy.rule.script]);
      const [command, error] = reply as Reply[];
      if (command) throw this.#connection.refusal(server, `${textOf(error)} (on ${textOf(command)})`);
    } finally {
      this.calls.end();
    }
  }

  answered({ id, request, resolve }: Call, answer: Float64Array, at: number): void {
    resolve((isDecision(request) ? readDecision(id, request, answer, at, false) : answer[at]) as never);
    this.#end(request);
  }

  failed({ request, reject }: Call, failure: StoreFailure): void {
    reject(failure);
    this.#end(request);
  }

  overloaded(): void {
    const { timeoutMs, maxWaitMs, onStoreError } = this.#context.policy;
    const remedy = Number.isFinite(maxWaitMs)
      ? `Those that reach maxWaitMs of ${maxWaitMs} get the answer of onStoreError: '${onStoreError}'.`
      : 'Set maxWaitMs to bound the wait.';
    const waited = Math.min(timeoutMs, maxWaitMs);
    this.#context.warnings.once(
      'OVERLOAD',
      `calls wait over ${waited} ms, since Redis or the link to it cannot keep up. ${remedy}`,
    );
  }

  #send<Result>(id: string, request: Request): Promise<Result> {
    this.calls.begin();
    if (request.isPrefetch) this.#prefetchCalls++;
    return new Promise((resolve, reject) => {
      const call = { caller: this, keys: this.keys, id, request, resolve, reject, isSettled: false };
      if (request.group) (request.group as CallGroup).calls.push(call);
      else this.#batcher.send(call);
    });
  }

  #end({ isPrefetch }: Request): void {
    if (isPrefetch) this.#prefetchCalls--;
    this.calls.end();
  }
}
