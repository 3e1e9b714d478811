import type { Leaving } from '../model/request';
import type { Stats } from '../public';
import type { MemoryTable } from './memory/table';
import type { Keeper } from './outage/keeper';
import type { Overrides } from './overrides/overrides';
import type { Store } from './store';

/** A limiter's store with all its wrappers, and the rest of what the limiter needs of it. */
export interface Backend {
  readonly store: Store;
  /** Only a limiter on Redis has one. */
  readonly keeper?: Keeper;
  /** Only a limiter in memory has one. */
  table?(): MemoryTable;
  /** Only a limiter with `overrides: true` has them. */
  readonly overrides?: Overrides;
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
  leavePlace(id: string, request: Leaving): void;
  ready(): unknown;
  close(): unknown;
  gauges(): Pick<Stats, 'storeErrors' | 'pending' | 'keys' | 'evicted' | 'unwritten' | 'dropped'>;
  /** Calls `wake` after `ms` of the store's time, and returns a function that cancels it. */
  sleep(ms: number, wake: () => void): () => void;
}
