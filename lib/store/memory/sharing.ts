// Counts in memory are private to their limiter, unless it is in a scope: one app, or the tests under `useMemory`.
// There they are shared as they would be in Redis.

import type { Policy } from '../../model/policy';
import type { Platform } from '../../platform/platform';
import type { Destination } from '../../transport/transport';

/** By what names the counts, then by the user's `clock`, which makes another time and so other counts. */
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

/** Permits have no window and no clock. */
type Naming = Pick<Policy, 'store' | 'redis' | 'prefix' | 'name'> &
  Partial<Pick<Policy, 'longestMs' | 'clock'>>;

const appScopes = new WeakMap<object, Scope>();

/** One limiter's counts, which are at first its own. */
export class Sharing<Counts> {
  current: Counts;
  isShared = false;
  /** As a `Backend`'s. */
  readonly counts: string | undefined;
  readonly target: string = 'memory';
  readonly #naming: Naming;
  readonly #kind: string;

  /** Counts of different kinds are never shared. */
  constructor(platform: Platform, kind: string, naming: Naming, own: Counts) {
    this.current = own;
    this.#naming = naming;
    this.#kind = kind;
    const mode = testMode();
    if (!mode || naming.store === 'memory') return;
    const { key, place, keyPrefix } = mode.locate(platform, naming.redis);
    this.target = key;
    this.counts = this.#nameOf(`${place} ${keyPrefix}`);
    this.#join(mode.scope, this.counts);
  }

  /** Counts that hold something already, such as a block, are not given up for another limiter's. */
  shareWithin(app: object, isEmpty: boolean): void {
    if (this.counts !== undefined) return;
    const scope = appScopes.get(app) ?? new Map();
    appScopes.set(app, scope);
    if (isEmpty || !scope.has(this.#nameOf(''))) this.#join(scope, this.#nameOf(''));
  }

  #nameOf(start: string): string {
    const { prefix, name, longestMs } = this.#naming;
    return JSON.stringify([this.#kind, start + prefix, this.#kind === 'zset' || name, longestMs]);
  }

  #join(scope: Scope, name: string): void {
    const { clock } = this.#naming;
    const byClock = scope.get(name) ?? new Map();
    if (!byClock.has(clock)) scope.set(name, byClock.set(clock, this.current));
    [this.current, this.isShared] = [byClock.get(clock), true];
  }
}
