import type { Warnings } from '../common/warnings';
import type { Policy } from '../model/policy';
import type { Control, Correction, DecisionRequest } from '../model/request';
import type { Platform } from '../platform/platform';
import type { Decision, RateLimiterError } from '../public';

export type MaybePromise<Value> = Value | Promise<Value>;

/** Memory and Redis are stores, and so are the denial cache and the outage policy, which wrap one. */
export interface Store {
  decide(id: string, request: DecisionRequest): MaybePromise<Decision>;
  /** It fails with a `StoreFailure`. */
  change(id: string, request: Correction | Control): MaybePromise<number>;
}

/** What a limiter shares with its store. */
export interface StoreContext {
  readonly platform: Platform;
  readonly policy: Policy;
  readonly warnings: Warnings;
  readonly observers: {
    /** Returns whether a listener heard. */
    degraded(error: RateLimiterError): boolean;
    recovered(): void;
    onRecovery(task: () => unknown): void;
  };
}
