// The class behind every entry point. `public.ts` documents its methods.

import { closed, invalid, misuse } from '../common/errors';
import { duration, type Fields, fields, units } from '../common/input';
import { detached } from '../common/recent';
import type { Timers } from '../common/timers';
import { UnderWay } from '../common/under-way';
import { Warnings } from '../common/warnings';
import type { DenialTracker } from '../denials/tracker';
import { chargeOf } from '../model/decision';
import { type Policy, refusedOnZset } from '../model/policy';
import {
  ATTEMPT,
  BLOCK,
  CONSUME,
  PEEK,
  plainRequest,
  RESET,
  type Request,
  UNBLOCK,
  withCallOptions,
} from '../model/request';
import type { Platform } from '../platform/platform';
import type {
  Attempt,
  Decision,
  DeniedId,
  GroupDecision,
  RateLimiter,
  Stats,
  StoreErrorPolicy,
} from '../public';
import { type Backend, rethrow, type StoreContext } from '../store/store';
import { readSignal } from './aborts';
import { decideAll, type Member, outcomeOf, readMembers } from './group';
import { idText } from './id';
import { Ledger } from './ledger';
import { MOUNT, type RateMount } from './mount';
import { Observers } from './observers';
import { OpenRequests } from './open-requests';
import { Waiters } from './waiters';

const CALL_OPTIONS = ['cost', 'limit'];
const WAIT_OPTIONS = [...CALL_OPTIONS, 'signal'];

function toAttempt({ allowed, count }: Decision): Attempt {
  return { allowed, count };
}

const policies = new WeakMap<object, Policy>();
export const policyOf = (limiter: unknown): Policy | undefined => policies.get(limiter as object);

const closedLimiters = new WeakSet<object>();
export const isClosed = (limiter: object): boolean => closedLimiters.has(limiter);

/** What an entry point gives its class. Most programs never need the hash, so it is made when asked for. */
export interface Runtime {
  readonly platform: Platform;
  openBackend(context: StoreContext): Backend;
  hash(text: string): string;
  loadDenialTracker(): typeof DenialTracker;
}

export class Limiter implements RateLimiter {
  readonly #policy: Policy;
  readonly #warnings = new Warnings();
  readonly #observers: Observers;
  readonly #backend: Backend;
  readonly #ledger: Ledger;
  readonly #waiters: Waiters;
  readonly #consume: Request;
  readonly #attempt: Request;
  readonly #peek: Request;
  readonly #wait: Request;
  /** Groups under way, which may need the store for a second step. */
  readonly #groups = new UnderWay();
  readonly #timers: Timers;
  #openRequests: OpenRequests | undefined;
  #closing: Promise<void> | undefined;

  constructor(policy: Policy, { platform, openBackend, hash, loadDenialTracker }: Runtime) {
    this.#policy = policy;
    policies.set(this, policy);
    this.#consume = plainRequest(policy, CONSUME);
    this.#attempt = plainRequest(policy, ATTEMPT);
    this.#peek = plainRequest(policy, PEEK);
    this.#wait = { ...this.#consume, blockMs: 0, isWaiting: true };
    const observers = new Observers(platform, policy);
    const context = { platform, policy, warnings: this.#warnings, observers };
    const backend = openBackend(context);
    if (policy.trackDenials) observers.denials = new (loadDenialTracker())(context, backend, hash);
    this.#observers = observers;
    this.#backend = backend;
    this.#timers = platform.timers;
    this.#ledger = new Ledger(backend, this.#consume, hash, (id) => this.#waiters.wake(id));
    const giveBack = (decision: Decision) => this.#ledger.takeBack(chargeOf(decision));
    this.#waiters = new Waiters({ backend, timers: platform.timers, giveBack });
    observers.listeners.add('recovered', () => this.#waiters.wakeAll(), false);
  }

  static async consumeAll(entries: unknown): Promise<GroupDecision> {
    const members = readMembers(entries, Limiter.#memberOf);
    for (const { groups } of members) groups.begin();
    try {
      return outcomeOf(members, await decideAll(members));
    } finally {
      for (const { groups } of members) groups.end();
    }
  }

  get name(): string {
    return this.#policy.name;
  }

  get limit(): number {
    return this.#policy.windows[0].limit;
  }

  get windowInMs(): number {
    return this.#policy.windows[0].ms;
  }

  get onStoreError(): StoreErrorPolicy {
    return this.#policy.onStoreError;
  }

  isAllowed(id: unknown, options?: unknown): Promise<Attempt> {
    if (typeof options === 'object' && options !== null) {
      return Promise.reject(misuse('isAllowed takes no options; consume takes a cost and a limit'));
    }
    return this.#decide(id, this.#attempt, undefined).then(toAttempt);
  }

  consume(id: unknown, options?: unknown): Promise<Decision> {
    return this.#decide(id, this.#consume, options);
  }

  peek(id: unknown, options?: unknown): Promise<Decision> {
    return this.#decide(id, this.#peek, options);
  }

  async wait(id: unknown, options?: unknown): Promise<Decision> {
    const given = fields('options', options, WAIT_OPTIONS);
    const request = withCallOptions(this.#wait, given);
    const text = detached(this.#admit(id));
    // Here, and not in the line, so that listeners run in this caller's async context.
    return this.#observeLater(
      text,
      request.cost,
      this.#waiters.join(text, request, readSignal(given.signal)),
    );
  }

  async refund(decision: unknown, cost?: unknown): Promise<number> {
    const charge = this.#ledger.chargeOf(decision);
    const most = cost === undefined ? undefined : units('cost', cost);
    this.#checkOpen();
    return this.#ledger.refund(charge, most);
  }

  receipt(decision: unknown): string {
    return this.#ledger.receipt(decision);
  }

  async settle(decisionOrReceipt: unknown, actualCost: unknown): Promise<boolean> {
    const cost = units('actualCost', actualCost);
    this.#checkOpen();
    return this.#ledger.settle(decisionOrReceipt, cost);
  }

  async block(id: unknown, seconds: unknown): Promise<void> {
    if (this.#policy.layout === 'zset') throw refusedOnZset('block');
    await this.#change(id, { operation: BLOCK, blockMs: duration('seconds', seconds) });
  }

  async unblock(id: unknown): Promise<boolean> {
    if (this.#policy.layout === 'zset') throw refusedOnZset('unblock');
    return (await this.#change(id, { operation: UNBLOCK })) > 0;
  }

  async reset(id: unknown): Promise<void> {
    await this.#change(id, { operation: RESET });
  }

  async topDenied(count?: unknown): Promise<DeniedId[]> {
    this.#checkOpen();
    if (!this.#observers.denials) throw misuse('topDenied needs the option trackDenials: true');
    return this.#observers.denials.top(count);
  }

  async ready(): Promise<void> {
    this.#checkOpen();
    await Promise.resolve(this.#backend.ready()).catch(rethrow);
  }

  stats(): Stats {
    return { ...this.#observers.tally, ...this.#backend.gauges(), waiting: this.#waiters.count };
  }

  close(): Promise<void> {
    closedLimiters.add(this);
    this.#closing ??= (async () => {
      await Promise.allSettled([this.#waiters.close(), this.#groups.drain()]);
      await (this.#openRequests?.close(() => this.#release()) ?? this.#release());
    })();
    return this.#closing;
  }

  get [MOUNT](): RateMount {
    const { counts, shareWithin } = this.#backend;
    return {
      counts,
      shareWithin,
      isClosed: isClosed(this),
      openRequests: () => {
        this.#openRequests ??= new OpenRequests(this.name, this.#ledger, this.#backend, this.#timers);
        return this.#openRequests;
      },
      drain: async () => void (await this.#openRequests?.drain()),
    };
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  on(event: unknown, listener: unknown): this {
    this.#observers.listeners.add(event, listener, false);
    return this;
  }

  once(event: unknown, listener: unknown): this {
    this.#observers.listeners.add(event, listener, true);
    return this;
  }

  off(event: unknown, listener: unknown): this {
    this.#observers.listeners.remove(event, listener);
    return this;
  }

  removeListener(event: unknown, listener: unknown): this {
    return this.off(event, listener);
  }

  // Not async: that would cost the hottest path another promise.
  #decide(id: unknown, plain: Request, options: unknown): Promise<Decision> {
    try {
      const request =
        options === undefined ? plain : withCallOptions(plain, fields('options', options, CALL_OPTIONS));
      const text = this.#admit(id);
      const result = this.#backend.store.decide(text, request);
      if (plain === this.#peek) return Promise.resolve(result);
      if (result instanceof Promise) return this.#observeLater(text, request.cost, result);
      return Promise.resolve(this.#observers.decided(text, request.cost, result));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** On its own, since its closure would make every call in memory allocate a scope. */
  #observeLater(id: string, cost: number, result: Promise<Decision>): Promise<Decision> {
    return result.then((decision) => this.#observers.decided(id, cost, decision));
  }

  async #change(id: unknown, change: Partial<Request>): Promise<number> {
    const text = this.#admit(id);
    try {
      return await this.#backend.store.change(text, { ...this.#consume, ...change });
    } catch (failure) {
      return rethrow(failure);
    } finally {
      this.#waiters.wake(text);
    }
  }

  async #release(): Promise<void> {
    await this.#observers.denials?.close();
    await this.#backend.close();
  }

  static #memberOf(entry: Fields, path: string): Member {
    const { limiter } = entry;
    if (typeof limiter !== 'object' || limiter === null || !(#policy in limiter)) {
      throw invalid(`${path}.limiter`, limiter, 'a RateLimiter');
    }
    const request = withCallOptions(limiter.#consume, entry);
    return {
      id: limiter.#admit(entry.id),
      request,
      backend: limiter.#backend,
      ledger: limiter.#ledger,
      observers: limiter.#observers,
      groups: limiter.#groups,
    };
  }

  #admit(id: unknown): string {
    this.#checkOpen();
    return typeof id === 'string' ? id : idText(id, this.#warnings);
  }

  #checkOpen(): void {
    if (this.#closing) throw closed();
  }
}
