// The options of the rate-limit middleware, which are the same in every framework.

import type { Calendar, CallOptions, Numeric } from '../public';
import type { HeaderFormat } from './headers';
import { LIMIT_OPTIONS, type LimitOptions } from './limiters';

export type MaybePromise<Value> = Value | PromiseLike<Value>;

/** What one limit asks about a request. */
export interface Metering<Request, Response> {
  /** Whom to count. Default: the client's address. */
  key?: ((request: Request) => unknown) | undefined;
  /** The request's weight. Default 1. */
  cost?: ((request: Request) => MaybePromise<CallOptions['cost']>) | undefined;
  /** This request's limit, or one per window. `undefined` or `null` keeps the default. */
  limitFor?: ((request: Request) => MaybePromise<CallOptions['limit'] | null>) | undefined;
  /** For a `Quota`: this request's time zone and anchor. `undefined` or `null` keeps the quota's own. */
  calendarFor?: ((request: Request) => MaybePromise<Calendar | null | undefined>) | undefined;
  /** Asked when the response is over, and again after a handler that outlives its client. `undefined` or `null` keeps the charge. */
  actualCost?:
    | ((request: Request, response: Response) => MaybePromise<Numeric | null | undefined>)
    | undefined;
}

/** One of `limits`. They are charged together, and so have one store. */
export interface LimitEntry<Request, Response>
  extends Omit<LimitOptions, 'store' | 'redis'>,
    Metering<Request, Response> {}

export interface GateOptions<Request, Response> extends LimitOptions, Metering<Request, Response> {
  /** Up to 16 limits, charged all or none. The other options are their defaults. */
  limits?: readonly LimitEntry<Request, Response>[] | undefined;
  /** How many leading bits of an IPv6 address make one client. Default 56. */
  ipv6Subnet?: Numeric | undefined;
  /** True lets the request through uncounted. */
  skip?: ((request: Request) => unknown) | undefined;
  /** Asked when an admitted request's response has finished. True takes its hit back. */
  refundWhen?: ((request: Request, response: Response) => unknown) | undefined;
  /** Default `'draft-8'`. */
  headers?: HeaderFormat | readonly HeaderFormat[] | boolean | undefined;
  /** Decides and counts, but lets every request through. A live limit's headers and decision are left alone. */
  dryRun?: boolean | undefined;
}

export const METERING = ['key', 'cost', 'limitFor', 'calendarFor', 'actualCost'] as const;
export const CALLBACKS = [...METERING, 'skip', 'refundWhen', 'onDenied'] as const;
export const GATE_OPTIONS = [
  ...LIMIT_OPTIONS,
  'limiter',
  'limits',
  ...CALLBACKS,
  'ipv6Subnet',
  'headers',
  'dryRun',
];
export const ENTRY_OPTIONS = [
  ...LIMIT_OPTIONS.filter((option) => option !== 'store' && option !== 'redis'),
  'limiter',
  ...METERING,
];
