// The store that asks Redis every time, and fails with a `StoreFailure` when that does not answer.

import { UnderWay } from '../../common/under-way';
import { readDecision } from '../../model/decision';
import type { Policy } from '../../model/policy';
import { CHECK, firstTry, OVERDRAW, PEEK, plainRequest, REFUND, type Request } from '../../model/request';
import type { Keys } from '../../protocol/keys';
import { type Reply, textOf } from '../../protocol/resp';
import type { Decision } from '../../public';
import type { Group, Store, StoreContext, StoreFailure } from '../store';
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

export class RedisStore implements Store, Caller {
  readonly keys: Keys;
  readonly calls = new UnderWay();
  readonly #context: StoreContext;
  readonly #connection: Connection;
  readonly #batcher: Batcher;
  readonly #markers: Markers;
  #callsAhead = 0;

  constructor(context: StoreContext, connection: Connection, keys: Keys) {
    this.keys = keys;
    keysByPolicy.set(context.policy, keys);
    this.#context = context;
    this.#connection = connection;
    this.#batcher = Batcher.of(connection, keys, context.policy.maxWaitMs);
    this.#markers = new Markers(connection, (id, request) => this.#send(id, request));
  }

  /** The calls that await Redis, without those that prefetch. */
  get pending(): number {
    return this.calls.count - this.#callsAhead;
  }

  decide(id: string, request: Request): Promise<Decision> {
    return this.#send(id, request);
  }

  change(id: string, request: Request): Promise<number> {
    const { operation } = request;
    // A sorted set's hits have names, so no change to one can run twice.
    if (this.keys.isZset) return this.#send(id, { ...request, once: undefined });
    if (operation !== REFUND && operation !== OVERDRAW) return this.#send(id, request);
    // A client may send a command twice, and a second refund would take another call's units.
    const once = request.once ?? (this.#connection.transport.resends ? firstTry(request) : undefined);
    if (once === undefined || once.kind === 'receipt') return this.#send(id, request);
    const guarded = { ...request, once, hitTime: operation === REFUND ? request.hitTime : 0 };
    return this.#send<number>(id, guarded).then((units) => {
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
      const { reply, server } = await this.#connection.runScript('rehearsal', [key], [policy.layout]);
      const [command, error] = reply as Reply[];
      if (command) throw this.#connection.refusal(server, `${textOf(error)} (on ${textOf(command)})`);
    } finally {
      this.calls.end();
    }
  }

  answered({ id, request, resolve }: Call, answer: Float64Array, at: number): void {
    resolve((request.operation > CHECK ? answer[at] : readDecision(id, request, answer, at, false)) as never);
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
    if (request.isAhead) this.#callsAhead++;
    return new Promise((resolve, reject) => {
      const call = { caller: this, keys: this.keys, id, request, resolve, reject, isSettled: false };
      if (request.group) (request.group as CallGroup).calls.push(call);
      else this.#batcher.send(call);
    });
  }

  #end({ isAhead }: Request): void {
    if (isAhead) this.#callsAhead--;
    this.calls.end();
  }
}
