// What every framework's middleware does: find the key, decide, set headers, refund.

import { choice, optionalFunction, wholeNumber } from '../input';
import type { CallOptions, Decision, Numeric, RateLimiter } from '../public';
import { Warnings } from '../warnings';
import { addressKey } from './address';
import { type HeaderAccess, type HeaderFormat, HeaderWriter, seconds } from './headers';
import { isOutageDenial, LIMIT_OPTIONS, type LimitOptions } from './limiters';

export type MaybePromise<Value> = Value | PromiseLike<Value>;

export interface GateOptions<Request, Response> extends LimitOptions {
  /** Whom to count. Default: the client's address. */
  key?: ((request: Request) => unknown) | undefined;
  /** How many leading bits of an IPv6 address make one client. Default 56. */
  ipv6Subnet?: Numeric | undefined;
  /** The request's weight. Default 1. */
  cost?: ((request: Request) => MaybePromise<CallOptions['cost']>) | undefined;
  /** This request's limit, or one per window. `undefined` or `null` keeps the default. */
  limitFor?: ((request: Request) => MaybePromise<CallOptions['limit'] | null>) | undefined;
  /** True lets the request through uncounted. */
  skip?: ((request: Request) => unknown) | undefined;
  /** Asked when an admitted request's response has finished. True takes its hit back. */
  refundWhen?: ((request: Request, response: Response) => unknown) | undefined;
  /** Default `'draft-8'`. */
  headers?: HeaderFormat | readonly HeaderFormat[] | boolean | undefined;
  /** Decide and count, but let everything through. */
  dryRun?: boolean | undefined;
}

const CALLBACKS = ['key', 'cost', 'limitFor', 'skip', 'refundWhen', 'onDenied'] as const;
export const GATE_OPTIONS = [...LIMIT_OPTIONS, 'limiter', ...CALLBACKS, 'ipv6Subnet', 'headers', 'dryRun'];

export interface Framework<Request, Response> extends HeaderAccess<Response> {
  address(request: Request): string | undefined;
  /** Whether the request has an X-Forwarded-For that the address takes no account of. */
  ignoresProxy(request: Request): boolean;
  /** What to do about that. */
  readonly proxyAdvice: string;
}

export const TOO_MANY = { status: 429, text: 'Too Many Requests' } as const;
const UNAVAILABLE = { status: 503, text: 'Service Unavailable' } as const;
export type Refusal = typeof TOO_MANY | typeof UNAVAILABLE;

/** The part of Node's response that tells a finished one from a hang-up. */
interface NodeResponse {
  readonly socket: { readonly destroyed: boolean; readonly errored: unknown } | null;
  prependOnceListener(event: 'finish', listener: () => void): unknown;
}

export class Gate<Request, Response> {
  readonly #limiter: RateLimiter;
  readonly #options: GateOptions<Request, Response>;
  readonly #framework: Framework<Request, Response>;
  readonly #headers: HeaderWriter<Response>;
  readonly #warnings: Warnings;
  readonly #ipv6Subnet: number | undefined;
  readonly #dryRun: boolean;
  readonly #asksUser: boolean;

  constructor(
    limiter: RateLimiter,
    options: GateOptions<Request, Response> & { onDenied?: unknown },
    framework: Framework<Request, Response>,
    warnings = new Warnings(),
  ) {
    for (const callback of CALLBACKS) optionalFunction(callback, options[callback]);
    const { ipv6Subnet, cost, limitFor, skip } = options;
    this.#limiter = limiter;
    this.#options = options;
    this.#framework = framework;
    this.#headers = new HeaderWriter(options.headers, framework);
    this.#warnings = warnings;
    this.#ipv6Subnet = ipv6Subnet === undefined ? undefined : wholeNumber('ipv6Subnet', ipv6Subnet, 1, 128);
    this.#dryRun = choice('dryRun', options.dryRun, [false, true]);
    this.#asksUser = Boolean(cost ?? limitFor ?? skip);
  }

  /** Charges the request. Gives nothing for one that is skipped. */
  decide(request: Request): Promise<Decision | undefined> {
    if (this.#asksUser) return this.#askAndDecide(request);
    // The usual case, without the promises that awaiting each callback would take.
    try {
      const { key } = this.#options;
      const id = key ? key(request) : this.#clientKey(request);
      if (typeof id === 'string') return this.#limiter.consume(id);
      return Promise.resolve(id).then((awaited) => this.#limiter.consume(awaited));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Sets the headers, and says how to refuse the request if it must be. */
  conclude(response: Response, decision: Decision): Refusal | undefined {
    this.#headers.write(response, decision);
    if (decision.allowed || this.#dryRun) return undefined;
    if (Number.isFinite(decision.retryAfterMs)) {
      this.#framework.setHeader(response, 'Retry-After', String(seconds(decision.retryAfterMs)));
    }
    return isOutageDenial(this.#limiter, decision) ? UNAVAILABLE : TOO_MANY;
  }

  mayRefund(decision: Decision): boolean {
    return this.#options.refundWhen !== undefined && decision.allowed;
  }

  async refundIfAsked(request: Request, response: Response, decision: Decision): Promise<void> {
    if (await this.#options.refundWhen?.(request, response)) await this.#limiter.refund(decision);
  }

  async #askAndDecide(request: Request): Promise<Decision | undefined> {
    const { key, cost, limitFor, skip } = this.#options;
    if (skip && (await skip(request))) return undefined;
    const id = key ? await key(request) : this.#clientKey(request);
    return this.#limiter.consume(id, {
      cost: cost && (await cost(request)),
      limit: (limitFor && (await limitFor(request))) ?? undefined,
    });
  }

  #clientKey(request: Request): string | undefined {
    const framework = this.#framework;
    if (framework.ignoresProxy(request)) {
      this.#warnings.once(
        'FORWARDED_FOR',
        `a request has X-Forwarded-For, which is ignored, so clients behind a proxy share its count. ${framework.proxyAdvice}`,
      );
    }
    return addressKey(framework.address(request), this.#ipv6Subnet);
  }
}

/** Runs `task` once the whole response has gone out. Node may say 'finish' after a hang-up too. */
export function whenDelivered(response: NodeResponse, task: () => void): void {
  // Ahead of Node's own listener, which takes the socket away.
  response.prependOnceListener('finish', () => {
    if (!response.socket?.destroyed && !response.socket?.errored) task();
  });
}
