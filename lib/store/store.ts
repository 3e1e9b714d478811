import type { Warnings } from '../common/warnings';
import type { Standing } from '../model/calendar';
import type { Policy } from '../model/policy';
import type { DecisionRequest, Request, StoreChange } from '../model/request';
import type { Platform } from '../platform/platform';
import type { Decision, RateLimiterError } from '../public';

export type MaybePromise<Value> = Value | Promise<Value>;

/**
 * What the caller makes of a decision. Wrappers hand these down, and do not each add a `then` to a promise,
 * which would take a fifth of a call's time. It runs in the caller's async context.
 */
export type Finish<Result> = (id: string, request: DecisionRequest, decision: Decision) => Result;

export const asItIs: Finish<Decision> = (_id, _request, decision) => decision;

/** Memory is a store, and so are the outage policy around Redis and the wrappers around either. */
export interface Store {
  decide<Result>(id: string, request: DecisionRequest, finish: Finish<Result>): MaybePromise<Result>;
  /** It fails with a `StoreFailure`. */
  change(id: string, request: StoreChange): MaybePromise<number>;
}

/** A quota with `alertAt` has one, which its store shows the answers to. */
export interface AlertWatcher {
  readonly isHeard: boolean;
  /** Resolves once the alerts that the standing calls for are raised. It is undefined if none is due. */
  raise(id: string, request: Request, standing: Standing | undefined): Promise<unknown> | undefined;
}

/** What a limiter shares with its store. */
export interface StoreContext {
  readonly platform: Platform;
  readonly policy: Policy;
  readonly warnings: Warnings;
  readonly observers: {
    readonly alerts?: AlertWatcher | undefined;
    /** Returns whether a listener heard. */
    degraded(error: RateLimiterError): boolean;
    recovered(): void;
    onRecovery(task: () => unknown): void;
  };
}
