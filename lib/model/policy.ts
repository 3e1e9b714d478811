// A limiter's settings, checked and with their defaults.

import type { Fields } from '../common/input';
import type { StoreErrorPolicy } from '../public';
import type { Rule, Terms } from './rule';

/** A limiter with a window this long is a budget: what it admits in an outage is not forgotten. */
export const BUDGET_MS = 86_400_000;

export interface PolicyWindow {
  readonly name: string;
  readonly limit: number;
  readonly ms: number;
  readonly seconds: number;
}

export interface Policy {
  readonly rule: Rule;
  /** The rule's own options, as the user gave them. */
  readonly ruleOptions: Fields;
  /** For a call that sets no limit of its own. */
  readonly terms: Terms;
  readonly windows: readonly PolicyWindow[];
  readonly longestMs: number;
  /** A hit's time is rounded up to a multiple of this. */
  readonly sliceMs: number;
  readonly blockMs: number;
  readonly store: 'redis' | 'memory';
  readonly redis: unknown;
  readonly onStoreError: StoreErrorPolicy;
  readonly outageShare: number | undefined;
  readonly timeoutMs: number;
  readonly maxWaitMs: number;
  readonly name: string;
  readonly prefix: string;
  readonly denyCacheMs: number;
  readonly prefetchMs: number;
  readonly maxKeys: number;
  readonly maxWaiters: number;
  readonly trackDenials: boolean;
  readonly overrides: boolean;
  readonly clock: (() => number) | undefined;
}

export type Naming = Pick<Policy, 'rule' | 'prefix' | 'name' | 'longestMs'>;

/** Limiters on one database share counts if this is equal. `keyPrefix` is that of the app's client. */
export const keyspaceOf = ({ rule, prefix, name, longestMs }: Naming, keyPrefix = ''): string =>
  rule.keyspace(keyPrefix + prefix, name, longestMs);

export const isBudget = ({ longestMs }: Policy): boolean => longestMs >= BUDGET_MS;

/** A prefetched hit counts for up to `prefetchMs` longer, so that is kept to a small part of any window. */
export const mostPrefetchMs = (windows: readonly PolicyWindow[]): number =>
  Math.floor(Math.min(...windows.map(({ ms }) => ms)) / 10);
