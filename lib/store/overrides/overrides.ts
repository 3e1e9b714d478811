// Gives an id's calls its own limits before they reach the store that this wraps.

import { duration, fields, MAX_SECONDS, readLimits } from '../../common/input';
import type { Override } from '../../model/override';
import type { Policy } from '../../model/policy';
import { type DecisionRequest, OVERDRAW, SET_USAGE, type StoreChange } from '../../model/request';
import type { OverrideEntry } from '../../public';
import type { Keeper } from '../outage/keeper';
import type { Finish, MaybePromise, Store } from '../store';
import { checkOverrideId, noRoom, type OverrideBook } from './book';

export class Overrides implements Store {
  readonly #store: Store;
  readonly #keeper: Keeper | undefined;
  readonly #book: OverrideBook;
  readonly #policy: Policy;

  constructor(store: Store, keeper: Keeper | undefined, book: OverrideBook, policy: Policy) {
    this.#store = store;
    this.#keeper = keeper;
    this.#book = book;
    this.#policy = policy;
  }

  /** A group awaits this itself, since its calls must be made at once. */
  catchUp(): Promise<unknown> | undefined {
    return this.#book.catchUp();
  }

  decide<Result>(id: string, request: DecisionRequest, finish: Finish<Result>): MaybePromise<Result> {
    const catchingUp = request.group || request.isOffline ? undefined : this.#book.catchUp();
    return catchingUp
      ? this.#decideAfter(catchingUp, id, request, finish)
      : this.#store.decide(id, this.#apply(id, request), finish);
  }

  change(id: string, request: StoreChange): MaybePromise<number> {
    // A quota's limit decides what credits pay for, and when alerts come.
    const needsLimit =
      request.calendar && (request.operation === SET_USAGE || request.operation === OVERDRAW);
    const change = () => this.#store.change(id, needsLimit ? this.#apply(id, request) : request);
    // Other changes wait too, so that they stay behind the decisions that were asked for first.
    const catchingUp = this.#book.catchUp();
    return catchingUp && this.#keeper ? this.#keeper.after(catchingUp, change) : change();
  }

  async set(id: string, limit: unknown, options: unknown): Promise<void> {
    const { windows } = this.#policy;
    const limits = readLimits(limit, windows.length);
    const { forSeconds = MAX_SECONDS } = fields('options', options, ['forSeconds']);
    const ms = duration('forSeconds', forSeconds);
    checkOverrideId(id);
    if (!(await this.#book.set(id, { spans: windows.map((window) => window.ms), limits }, ms)))
      throw noRoom();
  }

  async clear(id: string): Promise<boolean> {
    return this.#book.clear(id);
  }

  async list(): Promise<OverrideEntry[]> {
    const entries = (await this.#book.list()).map(([id, override]) => {
      const limits = this.#limitsUnder(
        override,
        this.#policy.windows.map(({ limit }) => limit),
      );
      return { id, limit: limits.length === 1 ? limits[0] : limits, until: new Date(override.until) };
    });
    return entries.sort((one, other) => (one.id < other.id ? -1 : 1));
  }

  /** A method of its own, since a closure in `decide` would make every call allocate a scope. */
  #decideAfter<Result>(
    catchingUp: Promise<unknown>,
    id: string,
    request: DecisionRequest,
    finish: Finish<Result>,
  ): Promise<Result> {
    return (this.#keeper as Keeper).after(catchingUp, () =>
      this.#store.decide(id, this.#apply(id, request), finish),
    );
  }

  #apply<Kind extends DecisionRequest | StoreChange>(id: string, request: Kind): Kind {
    const override = this.#book.get(id);
    if (override === undefined) return request;
    const { rule, longestMs, ruleOptions } = this.#policy;
    const asked = this.#limitsUnder(override, request.limits);
    const { limits, parameters } = rule.terms(asked, longestMs, request.ruleOptions ?? ruleOptions);
    return { ...request, limits, parameters };
  }

  /** A window that was added after the override keeps its `own` limit. */
  #limitsUnder({ spans, limits }: Override, own: readonly number[]): number[] {
    return this.#policy.windows.map(
      ({ ms }, index) => limits[spans[index] === ms ? index : spans.indexOf(ms)] ?? own[index],
    );
  }
}
