// Counts in memory are private to their limiter, unless it is in a scope: one app, or the tests under `useMemory`.
// There they are shared as they would be in Redis.

import { keyspaceOf, type Policy } from '../../model/policy';
import type { Platform } from '../../platform/platform';
import type { Destination } from '../../transport/transport';

/** Shared counts by their name, then by the user's `clock`, since counts on different clocks cannot mix. */
export type Scope = Map<string, Map<unknown, unknown>>;

/** What `useMemory` leaves on the global object, where every copy of this package finds it. */
export interface TestMode {
  readonly scope: Scope;
  /** What `resetAll` runs. */
  readonly resets: Set<() => unknown>;
  locate(platform: Platform, redis: unknown): Pick<Destination, 'key' | 'place' | 'keyPrefix'>;
}

export const TEST_MODE = Symbol.for('sliding-limiter.test-mode');
export const testMode = (): TestMode | undefined => Reflect.get(globalThis, TEST_MODE);

const appScopes = new WeakMap<object, Scope>();

/** One limiter's counts, which are at first its own. */
export class Sharing<Counts> {
  current: Counts;
  isShared = false;
  /** `counts` and `target` are those of a `Backend`. */
  readonly counts: string | undefined;
  readonly target: string = 'memory';
  readonly #policy: Policy;
  readonly #spanMs: number;

  /** Counts are shared only if they cover the same `spanMs`, which not every rule's keys show. */
  constructor(platform: Platform, policy: Policy, own: Counts, spanMs = 0) {
    this.current = own;
    this.#policy = policy;
    this.#spanMs = spanMs;
    const mode = testMode();
    if (!mode || policy.store === 'memory') return;
    const { key, place, keyPrefix } = mode.locate(platform, policy.redis);
    this.target = key;
    this.counts = this.#nameOf(`${place} ${keyPrefix}`);
    this.#join(mode.scope, this.counts);
  }

  /** A limiter that already holds something, such as a block, keeps its own counts. */
  shareWithin(app: object, isEmpty: boolean): void {
    if (this.counts !== undefined) return;
    const scope = appScopes.get(app) ?? new Map();
    appScopes.set(app, scope);
    if (isEmpty || !scope.has(this.#nameOf(''))) this.#join(scope, this.#nameOf(''));
  }

  #nameOf(start: string): string {
    return `${this.#spanMs} ${keyspaceOf(this.#policy, start)}`;
  }

  #join(scope: Scope, name: string): void {
    const { clock } = this.#policy;
    const byClock = scope.get(name) ?? new Map();
    if (!byClock.has(clock)) scope.set(name, byClock.set(clock, this.current));
    [this.current, this.isShared] = [byClock.get(clock), true];
  }
}
