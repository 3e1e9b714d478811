// What every framework's `concurrencyLimit` does: find the key, take a permit, and say how to refuse.

import { invalid, misuse } from '../common/errors';
import { inBackground } from '../common/in-background';
import { defined, fields, optionalFunction } from '../common/input';
import { endsWithin } from '../common/tasks';
import { Warnings } from '../common/warnings';
import { CONCURRENCY_OPTIONS } from '../concurrency/settings';
import { mountOf, type PermitMount } from '../limiter/mount';
import type { ConcurrencyLimiter, ConcurrencyOptions, Numeric, Permit } from '../public';
import { type AddressAccess, ClientKeys } from './client-key';
import type { AfterResponse } from './ending';
import { type Framework, GONE, type Refusal, TOO_MANY, UNAVAILABLE } from './gate';
import { cappedLimit } from './host-values';
import { isOutageDenial, OUTAGE_HEADERS, withBoundedWait } from './limiters';
import type { GateOptions, MaybePromise } from './options';
import { noteFirstRequest, withOwnCounts } from './own-counts';

export interface PermitOptions<Request>
  extends Omit<ConcurrencyOptions, 'maxWaiters'>,
    Pick<GateOptions<Request, never>, 'key' | 'skip' | 'ipv6Subnet'> {
  /** How many requests of one key may be under way. */
  limit?: Numeric | undefined;
  /** A limiter of your own, instead of the options that would make one. You close it. */
  limiter?: ConcurrencyLimiter | undefined;
  /** This request's limit. `undefined` or `null` keeps the default. */
  limitFor?: ((request: Request) => MaybePromise<Numeric | null | undefined>) | undefined;
}

export interface OpenedPermits {
  readonly limiter: ConcurrencyLimiter;
  /** Closes the limiter, unless it is the user's own. */
  close(): Promise<void>;
}

/** A request never waits for a permit. */
const LIMIT_OPTIONS = ['limit', ...CONCURRENCY_OPTIONS.filter((option) => option !== 'maxWaiters')];
const CALLBACKS = ['key', 'limitFor', 'skip', 'onDenied'];
const OPTIONS = [...LIMIT_OPTIONS, 'limiter', ...CALLBACKS, 'ipv6Subnet'];

function openPermits(Limiter: typeof ConcurrencyLimiter, given: PermitOptions<never>): OpenedPermits {
  const present = Object.entries(defined(given)).filter(([field]) => LIMIT_OPTIONS.includes(field));
  const { limiter: own } = given;
  if (own !== undefined) {
    if (typeof own?.acquire !== 'function') throw invalid('limiter', own, 'a ConcurrencyLimiter');
    if (present.length > 0)
      throw misuse(`${present[0][0]} cannot go with limiter; set it where that limiter is made`);
    return { limiter: own, close: async () => {} };
  }
  const { limit, ...options } = Object.fromEntries(present);
  if (typeof limit === 'function') throw invalid('limit', limit, 'a number (limitFor takes a function)');
  const make = (name: string | undefined) =>
    new Limiter(limit as Numeric, { ...withBoundedWait(options), name });
  const asked = make(given.name);
  const limiter = withOwnCounts(
    asked,
    { isNamed: given.name !== undefined, limit: `${asked.limit} at once` },
    make,
  );
  return { limiter, close: () => limiter.close() };
}

type Access<Request, Response> = AddressAccess<Request> &
  Pick<Framework<Request, Response>, 'appOf' | 'isOver' | 'isAnswered' | 'setHeader'>;

/** The adapter passes a granted permit to `releaser`. A permit that comes with a refusal needs no release. */
export interface PermitOutcome {
  readonly permit?: Permit;
  readonly refusal?: Refusal;
}

export class PermitGate<Request extends object, Response> {
  readonly opened: OpenedPermits;
  readonly #options: PermitOptions<Request>;
  readonly #framework: Access<Request, Response>;
  readonly #clientKeys: ClientKeys<Request>;
  /** A request that passes twice, as after Fastify's `callNotFound`, must not take a second permit. */
  readonly #admitted = new WeakSet<Request>();
  #hasServed = false;

  constructor(
    Limiter: typeof ConcurrencyLimiter,
    options: PermitOptions<Request>,
    framework: Access<Request, Response>,
  ) {
    const given = fields('options', options, OPTIONS);
    for (const callback of CALLBACKS) optionalFunction(callback, given[callback]);
    this.#options = given;
    this.#framework = framework;
    this.#clientKeys = new ClientKeys(given.ipv6Subnet, framework, new Warnings());
    this.opened = openPermits(Limiter, given);
  }

  async admit(request: Request, response: Response): Promise<PermitOutcome> {
    const { key, limitFor, skip } = this.#options;
    const { limiter } = this.opened;
    const framework = this.#framework;
    if (!this.#hasServed) noteFirstRequest(limiter, framework.appOf(request));
    this.#hasServed = true;
    // A request whose client is gone is refused, since nobody would get the response.
    const isGone = () => framework.isOver(request, response) || framework.hasHungUp(request);

    if (this.#admitted.has(request)) return isGone() ? { refusal: GONE } : {};
    if (await skip?.(request)) return {};
    const id = key ? await key(request) : this.#clientKeys.of(request);
    const limit = cappedLimit((await limitFor?.(request)) ?? undefined);
    if (isGone()) return { refusal: GONE };

    const permit = await limiter.acquire(id, { limit });
    if (isGone()) {
      void permit.release();
      return { refusal: GONE };
    }
    if (permit.allowed) {
      this.#admitted.add(request);
      return { permit };
    }
    if (!isOutageDenial(limiter, permit)) return { permit, refusal: TOO_MANY };
    if (!framework.isAnswered?.(response))
      framework.setHeader(response, 'Retry-After', OUTAGE_HEADERS['Retry-After']);
    return { permit, refusal: UNAVAILABLE };
  }

  /** A hang-up tells the handler to stop. The permit is held until the handler ends, for at most one lease. */
  releaser(permit: Permit): AfterResponse {
    return async ({ wasDelivered, afterHandler }) => {
      if (wasDelivered) return permit.release();
      const { interrupt, leaseMs } = mountOf<PermitMount>(this.opened.limiter);
      const handled = afterHandler && new Promise<void>(afterHandler);
      interrupt(permit, 'the client has hung up');
      if (handled) await endsWithin(leaseMs, inBackground, handled);
      return permit.release();
    };
  }
}
