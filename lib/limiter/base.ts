import type { Policy } from '../model/policy';
import type { StoreErrorPolicy } from '../public';
import type { Listeners } from './events';

/** What `RateLimiter` and `ConcurrencyLimiter` have in common. */
export abstract class BaseLimiter {
  readonly #policy: Policy;
  readonly #listeners: Listeners;

  constructor(policy: Policy, listeners: Listeners) {
    this.#policy = policy;
    this.#listeners = listeners;
  }

  get name(): string {
    return this.#policy.name;
  }

  get limit(): number {
    return this.#policy.windows[0].limit;
  }

  get onStoreError(): StoreErrorPolicy {
    return this.#policy.onStoreError;
  }

  abstract close(): Promise<void>;

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  on(event: unknown, listener: unknown): this {
    this.#listeners.add(event, listener, false);
    return this;
  }

  once(event: unknown, listener: unknown): this {
    this.#listeners.add(event, listener, true);
    return this;
  }

  off(event: unknown, listener: unknown): this {
    this.#listeners.remove(event, listener);
    return this;
  }

  removeListener(event: unknown, listener: unknown): this {
    return this.off(event, listener);
  }
}
