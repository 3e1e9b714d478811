/// <reference lib="esnext.disposable" preserve="true" />

/** An exact sliding-window rate limiter: no span of one window admits more than the limit. */
declare class RateLimiter {
  /** Allows `limit` units per id in any span of `windowInSeconds`. */
  constructor(
    limit: RateLimiter.Numeric,
    windowInSeconds: RateLimiter.Numeric,
    options?: RateLimiter.Options,
  );
  /** Allows a call only if it fits all of up to 8 windows. */
  constructor(windows: readonly RateLimiter.Window[], options?: RateLimiter.Options);

  /** Charges up to 16 limits, all or none. The limiters must be on one store or one Redis target. */
  static consumeAll(entries: readonly RateLimiter.Entry[]): Promise<RateLimiter.GroupDecision>;
  /** Resolves once all entries are charged together. It holds no charge while it waits. */
  static waitAll(
    entries: readonly RateLimiter.Entry[],
    options?: RateLimiter.LineOptions,
  ): Promise<RateLimiter.GroupDecision>;

  /** As in its keys: the `name` option, or one made from the limits. */
  readonly name: string;
  /** The first window's limit. */
  readonly limit: number;
  /** The first window's length. */
  readonly windowInMs: number;
  /** What gives degraded answers. */
  readonly onStoreError: RateLimiter.StoreErrorPolicy;

  /** Logs the attempt even when it is denied, so a client must pause to get in again. On a bucket it is `consume`. */
  isAllowed(id: unknown): Promise<RateLimiter.Attempt>;
  /** Logs the cost only if it fits every window. */
  consume(id: unknown, options?: RateLimiter.CallOptions): Promise<RateLimiter.Decision>;
  /** Says whether `consume` would pass now, and changes nothing. */
  peek(id: unknown, options?: RateLimiter.CallOptions): Promise<RateLimiter.Decision>;
  /** Resolves once the call is admitted. Waiters go by priority, then first come first served. */
  wait(id: unknown, options?: RateLimiter.WaitOptions): Promise<RateLimiter.Decision>;
  /** Takes back all or part of a decision's charge, and resolves to the units taken back. */
  refund(decision: RateLimiter.Decision, cost?: RateLimiter.Numeric): Promise<number>;
  /** A short text with which any process can settle the decision. From then on, `refund` takes nothing. */
  receipt(decision: RateLimiter.Decision): string;
  /** Corrects a charge to what the call really cost. False if it was settled before. An outage only delays it. */
  settle(decisionOrReceipt: RateLimiter.Decision | string, actualCost: RateLimiter.Numeric): Promise<boolean>;
  /** Denies the id for at least this long. */
  block(id: unknown, seconds: RateLimiter.Numeric): Promise<void>;
  /** Lifts the id's block and keeps its counts. True if there was one. */
  unblock(id: unknown): Promise<boolean>;
  /** Forgets the id's log and its block. */
  reset(id: unknown): Promise<void>;
  /** Gives the id limits of its own in every process, for a year by default. It needs `overrides: true`. */
  override(
    id: unknown,
    limit: RateLimiter.Numeric | readonly RateLimiter.Numeric[],
    options?: { forSeconds?: RateLimiter.Numeric | undefined },
  ): Promise<void>;
  /** True if the id had an override. */
  clearOverride(id: unknown): Promise<boolean>;
  listOverrides(): Promise<RateLimiter.OverrideEntry[]>;
  /** The most denied ids of the last hour, across processes. It needs `trackDenials`. Default 10, at most 1,000. */
  topDenied(count?: RateLimiter.Numeric): Promise<RateLimiter.DeniedId[]>;
  /** Resolves once the store answers, or rejects with the cause. */
  ready(): Promise<void>;
  stats(): RateLimiter.Stats;
  /** Finishes what is pending, writes what is kept, and lets go of the store. A process exits without it too. */
  close(): Promise<void>;
  [Symbol.asyncDispose](): Promise<void>;

  on<Name extends keyof RateLimiter.Events>(event: Name, listener: RateLimiter.Events[Name]): this;
  once<Name extends keyof RateLimiter.Events>(event: Name, listener: RateLimiter.Events[Name]): this;
  off<Name extends keyof RateLimiter.Events>(event: Name, listener: RateLimiter.Events[Name]): this;
  removeListener<Name extends keyof RateLimiter.Events>(
    event: Name,
    listener: RateLimiter.Events[Name],
  ): this;
}

declare namespace RateLimiter {
  export { RateLimiter };

  /** A number, or its text as an environment variable holds it. */
  export type Numeric = number | string;

  export interface Window {
    limit: Numeric;
    windowInSeconds: Numeric;
    /** Shown in decisions and in draft-8 and draft-12 headers. */
    name?: string | undefined;
  }

  export type StoreErrorPolicy = 'memory' | 'allow' | 'deny' | 'throw';

  export interface Options {
    /** Default `'redis'`. `'memory'` is private to this instance. */
    store?: 'redis' | 'memory' | undefined;
    /** Default `REDIS_URL`, else `redis://127.0.0.1:6379`. */
    redis?: string | URL | RedisServer | RedisSentinels | RedisCluster | RedisClient | undefined;
    /** What answers when Redis cannot. Default `'memory'`: the same limits, per process. */
    onStoreError?: StoreErrorPolicy | undefined;
    /** The share of each limit that this process admits under `'memory'`. Default: all, or of a budget a tenth an hour. */
    outageShare?: Numeric | undefined;
    /** The longest that Redis may stay silent while calls wait. Default 500. */
    timeoutMs?: Numeric | undefined;
    /** The longest that one call waits, even while Redis answers others. Default: no bound. */
    maxWaitMs?: Numeric | undefined;
    /** Limiters share counts only if name and longest window agree. Default: from the limits. */
    name?: string | undefined;
    /** Starts every Redis key. Default `'sl:'`, or `'rate_limit:'` for the zset layout. */
    prefix?: string | undefined;
    /** A denial blocks the id for this long. */
    blockInSeconds?: Numeric | undefined;
    /** `'bucket'` refills at `limit` a window, and allows bursts. `'counter'` is for limits too large to log. */
    algorithm?: 'log' | 'counter' | 'bucket' | undefined;
    /** The most units that a bucket holds, and so admits at once. Default: the limit. */
    burst?: Numeric | undefined;
    /** `'zset'` shares a plain sorted set per id with other code. */
    layout?: 'compact' | 'zset' | undefined;
    /** How long a denial of `consume` may be repeated without asking Redis. Default 100. */
    denyCacheMs?: Numeric | undefined;
    /** How long `consume` may use units that it charged ahead for a busy id. Default 0, which is off. */
    prefetchMs?: Numeric | undefined;
    /** The most ids that the memory store holds. Default 1,000,000. */
    maxKeys?: Numeric | undefined;
    /** The most calls of `wait` in one id's line. Default: no bound. */
    maxWaiters?: Numeric | undefined;
    /** Keeps the most denied ids, for `topDenied` and the command line. Default `false`. */
    trackDenials?: boolean | undefined;
    /** Lets `override` and the command line give single ids limits of their own. Default `false`. */
    overrides?: boolean | undefined;
    /** The memory store's time in milliseconds. Default `Date.now`. */
    clock?: (() => number) | undefined;
  }

  export interface OverrideEntry {
    id: string;
    /** An array if the limiter has several windows. */
    limit: number | number[];
    until: Date;
  }

  export interface DeniedId {
    /** One over 256 bytes is cut short, and ends in `…#` and its hash. */
    id: string;
    /** Never too high, and too low by at most 0.2% of the limiter's denials. */
    denials: number;
  }

  /** The contents of a PEM file. */
  export type Pem = string | Uint8Array | readonly (string | Uint8Array)[];

  export interface TlsOptions {
    /** Trusted instead of the system's roots. */
    ca?: Pem | undefined;
    cert?: Pem | undefined;
    key?: Pem | undefined;
    /** Opens an encrypted `key`. */
    passphrase?: string | undefined;
    /** The name that the certificate must have, if not the host's. */
    servername?: string | undefined;
    /** `false` encrypts, but accepts any server's certificate. Default `true`. */
    rejectUnauthorized?: boolean | undefined;
  }

  export interface RedisCredentials {
    /** Default: the `username` field, or the URL's. */
    username?: string | undefined;
    password: string;
    /** A `Date` or epoch milliseconds. Open connections log in again before then. */
    expiresAt?: Date | number | undefined;
  }

  export interface RedisAddress {
    host?: string | undefined;
    port?: Numeric | undefined;
  }

  export interface RedisAccess {
    username?: string | undefined;
    password?: string | undefined;
    /** Asked before every connection, in place of `password`. */
    credentials?: (() => RedisCredentials | PromiseLike<RedisCredentials>) | undefined;
    db?: Numeric | undefined;
    tls?: boolean | TlsOptions | undefined;
  }

  export interface RedisServer extends RedisAddress, RedisAccess {
    /** A URL, for the other fields to add to. With no address at all, the default is `REDIS_URL`. */
    url?: string | URL | undefined;
    /** A unix socket. */
    path?: string | undefined;
  }

  export interface RedisSentinels extends RedisAccess {
    sentinels: readonly (string | RedisAddress)[];
    /** The primary's name among the Sentinels. */
    name: string;
    sentinelUsername?: string | undefined;
    sentinelPassword?: string | undefined;
    /** Default: the same as `tls`. */
    sentinelTLS?: boolean | TlsOptions | undefined;
  }

  export interface RedisCluster extends RedisAccess {
    /** Some of the nodes. The rest are discovered. */
    cluster: readonly (string | RedisAddress)[];
  }

  /** The app's own ioredis, iovalkey or node-redis client. The limiter never closes it. */
  export type RedisClient =
    | { readonly status: string; evalsha(...args: never[]): unknown }
    | { readonly isOpen: boolean; sendCommand(...args: never[]): unknown };

  export interface CallOptions {
    /** Default 1. */
    cost?: Numeric | undefined;
    /** The limit for this call: a number, or one per window. */
    limit?: Numeric | readonly Numeric[] | undefined;
    /** A bucket's burst for this call. */
    burst?: Numeric | undefined;
  }

  export interface LineOptions {
    /** A higher one goes first among this process's waiters for the same limits. Default 0. */
    priority?: Numeric | undefined;
    signal?: AbortSignal | undefined;
  }

  export interface WaitOptions extends CallOptions, LineOptions {}

  export interface Entry extends CallOptions, Calendar {
    limiter: RateLimiter | Quota;
    id: unknown;
  }

  export interface GroupDecision {
    allowed: boolean;
    /** The longest wait of any entry. */
    retryAfterMs: number;
    degraded: boolean;
    /** One per entry. Its `allowed` says whether that entry fits. */
    decisions: Decision[];
  }

  export interface Attempt {
    allowed: boolean;
    /** Attempts in the window, denied ones included. */
    count: number;
  }

  export interface Usage {
    /** For a bucket, the burst. */
    limit: number;
    /** Units in the window after this call. */
    count: number;
    /** Never negative, and 0 while the id is blocked. */
    remaining: number;
    /** Until the oldest hit expires or a bucket's `remaining` grows, and 0 with nothing in use. For a quota, until its period ends. */
    resetMs: number;
  }

  export interface WindowUsage extends Usage {
    name: string;
    windowInSeconds: number;
  }

  /** Its usage is that of the window with the longest wait, else of the one with least left. */
  export interface Decision extends Usage {
    allowed: boolean;
    /** 0 when allowed, else the exact wait. `Infinity` if the cost can never fit. */
    retryAfterMs: number;
    windows: WindowUsage[];
    /** True when `onStoreError` gave this answer and Redis did not. */
    degraded: boolean;
  }

  export interface Stats {
    allowed: number;
    denied: number;
    /** Those of `allowed` and `denied` that `onStoreError` gave. */
    degraded: number;
    /** Calls of any kind that Redis did not answer. */
    storeErrors: number;
    /** Calls that await Redis now. */
    pending: number;
    /** Calls of `wait` that are in line now. */
    waiting: number;
    /** Ids held in memory. With Redis, those counted there during outages. */
    keys: number;
    /** Ids dropped at `maxKeys` while they still counted. */
    evicted: number;
    /** Units of usage and corrections that are kept until Redis takes them. */
    unwritten: number;
    /** Those that had to be given up. */
    dropped: number;
  }

  export interface Events {
    degraded: (error: RateLimiterError) => void;
    recovered: () => void;
    /** Each decision that `stats` counts. */
    decision: (event: { name: string; id: string; cost: number; decision: Decision }) => void;
    /** A denial has started a block, which ends at `untilMs` since the epoch. */
    blocked: (event: { name: string; id: string; untilMs: number }) => void;
  }

  export type Period = 'day' | 'week' | 'month' | 'year';

  /** When a quota's periods start. */
  export interface Calendar {
    /** An IANA name. Default `'UTC'`. */
    timeZone?: string | null | undefined;
    /** Periods start on its local day and time of day. Default: midnight, on Monday, the 1st or 1 January. */
    anchor?: Date | number | string | null | undefined;
  }

  /** One customer's terms. What it leaves out is the quota's own. */
  export interface Plan extends Calendar {
    limit?: Numeric | undefined;
  }

  export interface QuotaCallOptions extends Calendar, Omit<CallOptions, 'burst'> {}

  export interface QuotaOptions
    extends Calendar,
      Omit<Options, 'algorithm' | 'burst' | 'layout' | 'prefetchMs'> {
    /** Quotas of one name and period share counts, whatever their limits. */
    name: string;
    /** Shares of the limit, such as `[0.8, 1]`. Each raises one `alert` for an id and a period. */
    alertAt?: Numeric | readonly Numeric[] | undefined;
  }

  export interface PeriodCount {
    count: number;
    periodStart: Date;
    periodEnd: Date;
  }

  export interface QuotaUsage extends PeriodCount {
    limit: number;
    /** What is left of the limit, and the credits. */
    remaining: number;
    credits: number;
    /** The period just before, or null if the id had no usage in it or the answer is degraded. */
    previous: PeriodCount | null;
    degraded: boolean;
  }

  export interface Alert {
    name: string;
    id: string;
    /** The share of `alertAt` that was reached. */
    at: number;
    count: number;
    limit: number;
    periodEnd: Date;
  }

  export interface QuotaEvents extends Events {
    /** It comes in one process of the fleet. */
    alert: (event: Alert) => void;
  }

  /** A limit for each day, week, month or year of a calendar. It goes wherever a `RateLimiter` goes. */
  export const Quota: new (limit: Numeric, period: Period, options: QuotaOptions) => Quota;

  export interface Quota extends RateLimiter {
    readonly period: Period;

    consume(id: unknown, options?: QuotaCallOptions): Promise<Decision>;
    peek(id: unknown, options?: QuotaCallOptions): Promise<Decision>;
    wait(id: unknown, options?: QuotaCallOptions & LineOptions): Promise<Decision>;
    /** What the id has used, for a dashboard or an invoice. It changes nothing. */
    usage(id: unknown, plan?: Plan): Promise<QuotaUsage>;
    /** Sets the current period's count, as for an import. */
    setUsage(id: unknown, count: Numeric, plan?: Plan): Promise<void>;
    /** Adds credits, which are spent once a period's limit is used up. False if the id has had that key. */
    grant(id: unknown, credits: Numeric, options?: { key?: string | number | bigint }): Promise<boolean>;
    /** Forgets the current period's count and dates, and lifts the block. Credits stay, unless `credits` is true. */
    reset(id: unknown, options?: { credits?: boolean | undefined }): Promise<void>;

    on<Name extends keyof QuotaEvents>(event: Name, listener: QuotaEvents[Name]): this;
    once<Name extends keyof QuotaEvents>(event: Name, listener: QuotaEvents[Name]): this;
    off<Name extends keyof QuotaEvents>(event: Name, listener: QuotaEvents[Name]): this;
    removeListener<Name extends keyof QuotaEvents>(event: Name, listener: QuotaEvents[Name]): this;
  }

  /** Limits how many permits of one id are held at once, across all processes. */
  export class ConcurrencyLimiter {
    constructor(limit: Numeric, options?: ConcurrencyOptions);

    /** As in its keys: the `name` option, or the limit. */
    readonly name: string;
    readonly limit: number;
    readonly onStoreError: StoreErrorPolicy;

    /** Takes a permit if one is free. */
    acquire(id: unknown, options?: { limit?: Numeric | undefined }): Promise<Permit>;
    /** Resolves with a permit once one is free. Waiters go by priority, then first come first served. */
    wait(id: unknown, options?: { limit?: Numeric | undefined } & LineOptions): Promise<Permit>;
    /** Resolves once the store answers, or rejects with the cause. */
    ready(): Promise<void>;
    stats(): ConcurrencyStats;
    /** Rejects the waiters, aborts and frees every permit, and lets go of the store. */
    close(): Promise<void>;
    [Symbol.asyncDispose](): Promise<void>;

    on<Name extends keyof ConcurrencyEvents>(event: Name, listener: ConcurrencyEvents[Name]): this;
    once<Name extends keyof ConcurrencyEvents>(event: Name, listener: ConcurrencyEvents[Name]): this;
    off<Name extends keyof ConcurrencyEvents>(event: Name, listener: ConcurrencyEvents[Name]): this;
    removeListener<Name extends keyof ConcurrencyEvents>(
      event: Name,
      listener: ConcurrencyEvents[Name],
    ): this;
  }

  export interface ConcurrencyOptions
    extends Pick<
      Options,
      'store' | 'redis' | 'onStoreError' | 'outageShare' | 'timeoutMs' | 'maxWaitMs' | 'prefix' | 'maxWaiters'
    > {
    /** Limiters of one name share permits. Default: the limit. */
    name?: string | undefined;
    /** How long a dead process's permits stay taken. Default 30. */
    leaseSeconds?: Numeric | undefined;
    /** A permit is lost after this long. Default 3600, and it may be `Infinity`. */
    maxHoldSeconds?: Numeric | undefined;
  }

  export interface Permit {
    readonly allowed: boolean;
    readonly limit: number;
    /** The id's permits after this call. */
    readonly count: number;
    /** True when `onStoreError` gave this answer and Redis did not. */
    readonly degraded: boolean;
    /** Aborts when the permit is lost or a middleware's client hangs up, but not when it is released. */
    readonly signal: AbortSignal;
    /** Never rejects, and does nothing the second time or on a denial. */
    readonly release: () => Promise<void>;
    [Symbol.asyncDispose](): Promise<void>;
  }

  export interface ConcurrencyStats extends Omit<Stats, 'keys' | 'evicted' | 'unwritten' | 'dropped'> {
    /** Permits that this limiter holds now. */
    held: number;
    /** Permits that ended without a release. */
    lost: number;
  }

  export interface ConcurrencyEvents extends Pick<Events, 'degraded' | 'recovered'> {
    /** Each answer that `stats` counts. */
    decision: (event: { name: string; id: string; permit: Permit }) => void;
    lost: (event: { name: string; id: string; error: RateLimiterError }) => void;
  }

  export type ErrorCode =
    | 'INVALID_ARGUMENT'
    | 'UNSUPPORTED'
    | 'ENGINE_UNAVAILABLE'
    | 'CLOSED'
    | 'ABORTED'
    | 'COST_EXCEEDS_LIMIT'
    | 'STORE_UNAVAILABLE'
    | 'STORE_TIMEOUT'
    | 'STORE_REFUSED'
    | 'WRONG_TYPE'
    | 'QUEUE_FULL';

  export class RateLimiterError extends Error {
    constructor(code: ErrorCode, message: string, options?: { cause?: unknown });
    readonly code: ErrorCode;
  }
}

export = RateLimiter;
