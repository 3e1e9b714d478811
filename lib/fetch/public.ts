import type RateLimiter from '../public';

type PerRequest<Value> = (request: Request) => Value | PromiseLike<Value>;

export interface FetchLimit {
  limit: RateLimiter.Numeric;
  windowInSeconds: RateLimiter.Numeric;
  /** What a call takes of the limit. Default 1. */
  cost?: RateLimiter.Numeric | PerRequest<RateLimiter.Numeric> | undefined;
  /** What a successful call really took, from a copy of its response. `undefined` leaves the cost as it is. */
  actualCost?:
    | ((
        request: Request,
        response: Response,
      ) => RateLimiter.Numeric | undefined | PromiseLike<RateLimiter.Numeric | undefined>)
    | undefined;
}

export interface LimitedFetchOptions
  extends Pick<RateLimiter.Options, 'store' | 'redis' | 'timeoutMs' | 'prefix' | 'maxWaiters'> {
  /** Processes with the same name wait for each other, and share what they learn. Default `'fetch'`. */
  name?: string | undefined;
  /** The vendor's limits, as it states them. Its headers can only tighten them. */
  limits?: readonly FetchLimit[] | undefined;
  /** The most calls of one key in flight, across all processes. */
  concurrency?: RateLimiter.Numeric | undefined;
  /** A higher one goes first among this process's calls. Default 0. */
  priority?: RateLimiter.Numeric | PerRequest<RateLimiter.Numeric | undefined> | undefined;
  /** Calls with one key share the limits. Default: the origin and a hash of the credentials. */
  key?: string | PerRequest<string | number> | undefined;
  /** Default `'deny'`, with which calls wait out an outage, or `'memory'` if no Redis is configured. */
  onStoreError?: RateLimiter.StoreErrorPolicy | undefined;
  /** What makes the calls. Default: the global `fetch`. */
  fetch?: typeof fetch | undefined;
}

export interface FetchStats {
  /** Calls that have been sent. */
  sent: number;
  /** Those of them that the vendor refused for its limit. */
  refused: number;
  /** Calls that wait for their turn now. */
  waiting: number;
  /** Calls that await their response now. */
  inFlight: number;
  /** Commands that Redis did not answer. */
  storeErrors: number;
}

export type LimitedFetch = typeof fetch & {
  stats(): FetchStats;
  /** Rejects the calls that wait, and lets go of the store. Calls in flight go on. A process exits without it too. */
  close(): Promise<void>;
};
