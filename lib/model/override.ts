/** A limiter has at most this many. `lua/overrides.lua` has the same number. */
export const MAX_OVERRIDES = 10_000;

/** One id's own limits. */
export interface Override {
  /** The lengths of the windows that they were given for, since limiters that share counts may differ in those. */
  readonly spans: readonly number[];
  readonly limits: readonly number[];
  /** By the store's clock. */
  readonly until: number;
}
