// The class behind every entry point. `public.ts` documents its methods.

import { closed, invalid, misuse } from '../common/errors';
import { duration, type Fields, fields, units } from '../common/input';
import { PendingCount } from '../common/pending-count';
import { detached } from '../common/recent';
import type { Timers } from '../common/timers';
import { Warnings } from '../common/warnings';
import type { DenialTracker } from '../denials/tracker';
import type { Policy } from '../model/policy';
import type { Adjustment, Control, DecisionRequest } from '../model/request';
import { ATTEMPT, BLOCK, basicsOf, CONSUME, PEEK, plainRequest, RESET, UNBLOCK } from '../model/request';
import { requireFeature } from '../model/rule';
import type { Platform } from '../platform/platform';
import type {
  Attempt,
  Decision,
  DeniedId,
  GroupDecision,
  OverrideEntry,
  RateLimiter,
  Stats,
} from '../public';
import { RULE_OPTIONS } from '../rules/algorithms';
import type { Backend } from '../store/backend';
import { rethrow } from '../store/failure';
import type { withOverrides } from '../store/overrides/open';
import type { Overrides } from '../store/overrides/overrides';
import { asItIs, type Finish, type StoreContext } from '../store/store';
import { BaseLimiter } from './base';
import { withCallOptions } from './call-options';
import { Listeners } from './events';
import { decideAll, type Member, outcomeOf, readMembers } from './group';
import { idText } from './id';
import { Ledger } from './ledger';
import { MOUNT, type RateMount } from './mount';
import { Observers } from './observers';
import { OpenRequests } from './open-requests';
import type * as Waiting from './waiting/wait';

const WAIT_OPTIONS = ['priority', 'signal'];

/** What an entry point gives its class. Most programs never need the hash, so it is made when asked for. */
export interface Runtime {
  readonly platform: Platform;
  openBackend(context: StoreContext): Backend;
  hash(text: string): string;
  loadDenialTracker(): typeof DenialTracker;
  loadOverrides(): typeof withOverrides;
  loadWaiting(): typeof Waiting;
}

/** The key of the method that gives a subclass or `limitedFetch` what it needs. A symbol keeps it out of users' sight. */
export const PARTS = Symbol('parts');

export interface Parts {
  readonly backend: Backend;
  readonly observers: Observers;
  /** Asks the store for a change. */
  change(id: unknown, request: Control | Adjustment): Promise<number>;
  /** What stands for a call of `wait` in a line. */
  waiter(id: string, options: Fields): Waiting.WaitingMember;
}

export class Limiter extends BaseLimiter implements RateLimiter {
  readonly #policy: Policy;
  readonly #warnings = new Warnings();
  readonly #observers: Observers;
  readonly #backend: Backend;
  readonly #ledger: Ledger;
  readonly #loadWaiting: () => typeof Waiting;
  #waiters: Waiting.Waiters | undefined;
  readonly #callOptions: readonly string[];
  readonly #entryFields: readonly string[];
  readonly #consume: DecisionRequest;
  readonly #attempt: DecisionRequest;
  readonly #peek: DecisionRequest;
  readonly #wait: DecisionRequest;
  /** Groups under way, which may need the store for a second step. */
  readonly #groups = new PendingCount();
  readonly #timers: Timers;
  #openRequests: OpenRequests | undefined;
  #closing: Promise<void> | undefined;

  constructor(policy: Policy, runtime: Runtime, listeners = new Listeners()) {
    const { platform, openBackend, hash, loadDenialTracker, loadOverrides } = runtime;
    const observers = new Observers(platform, policy, listeners);
    super(policy, observers.listeners);
    this.#policy = policy;
    this.#callOptions = ['cost', 'limit', ...policy.rule.options];
    this.#entryFields = ['limiter', 'id', ...this.#callOptions];
    this.#consume = plainRequest(policy, CONSUME);
    this.#attempt = policy.rule.countsDenials ? plainRequest(policy, ATTEMPT) : this.#consume;
    this.#peek = plainRequest(policy, PEEK);
    this.#wait = { ...this.#consume, blockMs: 0, isWaiting: true };
    const context = { platform, policy, warnings: this.#warnings, observers };
    const opened = openBackend(context);
    const backend = policy.overrides
      ? loadOverrides()(opened, policy, () => this.#waiters?.wakeAll())
      : opened;
    if (policy.trackDenials) observers.denials = new (loadDenialTracker())(context, backend, hash);
    this.#observers = observers;
    this.#backend = backend;
    this.#timers = platform.timers;
    this.#ledger = new Ledger(backend, policy, hash, (id) => this.#waiters?.wake(id));
    this.#loadWaiting = runtime.loadWaiting;
    observers.onRecovery(() => this.#waiters?.wakeAll());
  }

  static async consumeAll(entries: unknown): Promise<GroupDecision> {
    const members = readMembers('consumeAll', entries, Limiter.#consumer);
    for (const { groups } of members) groups.begin();
    try {
      return outcomeOf(members, await decideAll(members));
    } finally {
      for (const { groups } of members) groups.end();
    }
  }

  static async waitAll(entries: unknown, options?: unknown): Promise<GroupDecision> {
    const given = fields('options', options, WAIT_OPTIONS);
    const members = readMembers('waitAll', entries, (entry, path) => {
      const limiter = Limiter.#limiterOf(entry, path);
      const own = fields(path, entry, limiter.#entryFields);
      return limiter.#waiter(own.id, own);
    });
    if (members.length === 0) return outcomeOf(members, []);
    const first = Limiter.#limiterOf((entries as unknown[])[0], 'entries[0]');
    return first.#waitFor(members, given);
  }

  get windowInMs(): number {
    return this.#policy.windows[0].ms;
  }

  isAllowed(id: unknown, options?: unknown): Promise<Attempt> {
    if (typeof options === 'object' && options !== null) {
      return Promise.reject(misuse('isAllowed takes no options; consume takes a cost and a limit'));
    }
    return this.#decide(id, this.#attempt, undefined, this.#observeAttempt);
  }

  consume(id: unknown, options?: unknown): Promise<Decision> {
    return this.#decide(id, this.#consume, options, this.#observe);
  }

  peek(id: unknown, options?: unknown): Promise<Decision> {
    return this.#decide(id, this.#peek, options, asItIs);
  }

  async wait(id: unknown, options?: unknown): Promise<Decision> {
    const given = fields('options', options, [...this.#callOptions, ...WAIT_OPTIONS]);
    // An await here would keep the id as it was given, and with it any string that it was cut from.
    return this.#waitFor([this.#waiter(id, given)], given).then(({ decisions }) => decisions[0]);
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
    requireFeature(this.#policy.rule, 'blocks', 'block');
    await this.#control(id, BLOCK, duration('seconds', seconds));
  }

  async unblock(id: unknown): Promise<boolean> {
    requireFeature(this.#policy.rule, 'blocks', 'unblock');
    return (await this.#control(id, UNBLOCK)) > 0;
  }

  async reset(id: unknown): Promise<void> {
    await this.#control(id, RESET);
  }

  async override(id: unknown, limit: unknown, options?: unknown): Promise<void> {
    await this.#overrides.set(this.#admit(id), limit, options).catch(rethrow);
  }

  async clearOverride(id: unknown): Promise<boolean> {
    return this.#overrides.clear(this.#admit(id)).catch(rethrow);
  }

  async listOverrides(): Promise<OverrideEntry[]> {
    this.#checkOpen();
    return this.#overrides.list().catch(rethrow);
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
    return { ...this.#observers.tally, ...this.#backend.gauges(), waiting: this.#waiters?.count ?? 0 };
  }

  close(): Promise<void> {
    this.#closing ??= (async () => {
      await Promise.allSettled([this.#waiters?.close(), this.#groups.drain()]);
      await (this.#openRequests?.close(() => this.#release()) ?? this.#release());
    })();
    return this.#closing;
  }

  [MOUNT](): RateMount {
    const { counts, shareWithin } = this.#backend;
    return {
      counts,
      shareWithin,
      policy: this.#policy,
      isClosed: this.#closing !== undefined,
      openRequests: () => {
        this.#openRequests ??= new OpenRequests(this.name, this.#ledger, this.#backend, this.#timers);
        return this.#openRequests;
      },
      drain: async () => void (await this.#openRequests?.drain()),
    };
  }

  [PARTS](): Parts {
    return {
      backend: this.#backend,
      observers: this.#observers,
      change: (id, request) => this.#change(id, request),
      waiter: (id, options) => this.#waiter(id, options),
    };
  }

  get #overrides(): Overrides {
    if (!this.#backend.overrides) throw misuse('overrides need the option overrides: true');
    return this.#backend.overrides;
  }

  // Not async: that would cost the hottest path another promise.
  #decide<Result>(
    id: unknown,
    plain: DecisionRequest,
    options: unknown,
    finish: Finish<Result>,
  ): Promise<Result> {
    try {
      const request =
        options === undefined ? plain : withCallOptions(plain, fields('options', options, this.#callOptions));
      return Promise.resolve(this.#backend.store.decide(this.#admit(id), request, finish));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  readonly #observe: Finish<Decision> = (id, { cost }, decision) =>
    this.#observers.decided(id, cost, decision);

  readonly #observeAttempt: Finish<Attempt> = (id, request, decision) => {
    const { allowed, count } = this.#observe(id, request, decision);
    return { allowed, count };
  };

  #control(id: unknown, operation: Control['operation'], blockMs = 0): Promise<number> {
    return this.#change(id, { ...basicsOf(this.#policy), operation, blockMs });
  }

  async #change(id: unknown, request: Control | Adjustment): Promise<number> {
    const text = this.#admit(id);
    try {
      return await this.#backend.store.change(text, request);
    } catch (failure) {
      return rethrow(failure);
    } finally {
      this.#waiters?.wake(text);
    }
  }

  async #release(): Promise<void> {
    await this.#observers.denials?.close();
    await this.#backend.close();
  }

  static #limiterOf(entry: unknown, path: string): Limiter {
    const limiter = (entry as Fields | undefined)?.limiter;
    if (typeof limiter === 'object' && limiter !== null && #policy in limiter) return limiter;
    fields(path, entry ?? null, ['limiter', 'id', 'cost', 'limit', ...RULE_OPTIONS, 'timeZone', 'anchor']);
    throw invalid(`${path}.limiter`, limiter, 'a RateLimiter or a Quota');
  }

  static #consumer(entry: unknown, path: string): Member {
    const limiter = Limiter.#limiterOf(entry, path);
    const own = fields(path, entry, limiter.#entryFields);
    return limiter.#member(own.id, withCallOptions(limiter.#consume, own));
  }

  #member(id: unknown, request: DecisionRequest): Member {
    return {
      id: this.#admit(id),
      request,
      backend: this.#backend,
      ledger: this.#ledger,
      observers: this.#observers,
      groups: this.#groups,
    };
  }

  #waiter(id: unknown, options: Fields): Waiting.WaitingMember {
    const member = this.#member(id, withCallOptions(this.#wait, options));
    this.#waiters ??= new (this.#loadWaiting().Waiters)(this.#policy.maxWaiters);
    return Object.assign(member, { id: detached(member.id), waiters: this.#waiters });
  }

  #waitFor(members: readonly Waiting.WaitingMember[], options: Fields): Promise<GroupDecision> {
    const { waitFor, readWaitSettings } = this.#loadWaiting();
    const admitted = waitFor(members, readWaitSettings(options), this.#timers);
    // Listeners are told here and not by the line, so that they run in the caller's async context.
    return admitted.then((decisions) => outcomeOf(members, decisions));
  }

  #admit(id: unknown): string {
    this.#checkOpen();
    return typeof id === 'string' ? id : idText(id, this.#warnings);
  }

  #checkOpen(): void {
    if (this.#closing) throw closed();
  }
}
