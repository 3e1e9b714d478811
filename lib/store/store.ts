import type { Warnings } from '../common/warnings';
import type { Policy } from '../model/policy';
import type { Control, Correction, DecisionRequest } from '../model/request';
import type { Platform } from '../platform/platform';
import type { Keys } from '../protocol/keys';
import type { Decision, RateLimiterError, Stats } from '../public';
import type { Connection } from './redis/connection';

export type MaybePromise<Value> = Value | Promise<Value>;

/** Memory and Redis are stores, and so are the denial cache and the outage policy, which wrap one. */
export interface Store {
  decide(id: string, request: DecisionRequest): MaybePromise<Decision>;
  /** It fails with a `StoreFailure`. */
  change(id: string, request: Correction | Control): MaybePromise<number>;
}

/** Calls that Redis decides in one step. They join by their request's `group`. */
export interface Group {
  send(): void;
}

/** A limiter's store with all its wrappers, and the rest of what the limiter needs of it. */
export interface Backend {
  readonly store: Store;
  /** For a feature with keys of its own in Redis. `drain` resolves once no call awaits Redis. */
  readonly redis?: { readonly connection: Connection; readonly keys: Keys; drain(): Promise<void> };
  /** Equal for limiters that can be charged together. */
  readonly target: string;
  /** Equal for limiters that may share counts in Redis, however they reach it. Undefined for private counts. */
  readonly counts: string | undefined;
  /** Shares private counts with the other limiters of this app that would share them in Redis. */
  readonly shareWithin?: ((app: object) => void) | undefined;
  /** Equal for limiters of one target that share counts. */
  keyspace(): string;
  /** Names the memory that made this process's degraded decisions. */
  fallbackName(): string;
  /** A group for these limiters' calls, unless their keys may lie on different servers. */
  openGroup(policies: readonly Policy[]): Group | undefined;
  ready(): unknown;
  /** Tries to write what is kept for the id. It gives no promise if there is nothing to try. */
  catchUp?(id: string): Promise<void> | undefined;
  /** Tries once to write what is kept for Redis. */
  flush?(): Promise<void>;
  close(): unknown;
  gauges(): Pick<Stats, 'storeErrors' | 'pending' | 'keys' | 'evicted' | 'unwritten' | 'dropped'>;
  /** Calls `wake` after `ms` of the store's time, and returns a function that cancels it. */
  sleep(ms: number, wake: () => void): () => void;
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
