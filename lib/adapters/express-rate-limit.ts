import { invalid, misuse, tooOld, unsupported } from '../common/errors';
import { fields, MAX_UNITS } from '../common/input';
import { detached, RecentMap } from '../common/recent';
import { Warnings } from '../common/warnings';
import Limiter from '../entries/index';
import { hostCount, hostLimit, hostSeconds } from '../http/host-values';
import { isOutageDenial, type OpenedLimiter, openLimiter, outageError } from '../http/limiters';
import { noteFirstRequest } from '../http/own-counts';
import { idText } from '../limiter/id';
import { mountOf, policyOf, type RateMount } from '../limiter/mount';
import { HOSTED_OPTIONS } from '../limiter/settings';
import type { Policy } from '../model/policy';
import type { Decision, Options, RateLimiter } from '../public';
import { ruleFor } from '../rules/algorithms';
import { RequestHits } from './express-rate-limit-hits';

/** The part of express-rate-limit's options that a store needs. */
interface MiddlewareOptions {
  windowMs: number;
  limit?: unknown;
  /** Version 6's name for `limit`. */
  max?: unknown;
  /** Version 6 has a default for it, and later ones have none. */
  onLimitReached?: unknown;
  validate?: unknown;
  skipFailedRequests?: boolean;
  skipSuccessfulRequests?: boolean;
}

interface Hits {
  totalHits: number;
  resetTime: Date;
}

/** No Date holds the end of a much longer wait. */
const MAX_WAIT_MS = 1e15;
const REMEMBERED_KEYS = 1000;

/**
 * Whether the middleware lets requests through at a limit of 0, and so needs each counted. Version 6
 * takes 0 for no limit. express-slow-down passes 0, with the check of it off, to handle every request.
 */
function onlyCounts({ limit, max, onLimitReached, validate }: MiddlewareOptions): boolean {
  if (onLimitReached && max === 0) return true;
  return limit === 0 && (validate as { limit?: unknown } | undefined)?.limit === false;
}

/** A store for express-rate-limit, which takes `limit` and `windowMs` from that middleware. */
export class SlidingStore {
  readonly localKeys: boolean;
  /** Tells express-rate-limit's double-count check which stores count apart. */
  prefix = '';
  readonly #options: Options;
  readonly #warnings = new Warnings();
  #opened: OpenedLimiter | undefined;
  #failure: unknown = misuse(
    'a SlidingStore works only as the store of express-rate-limit 6 or later, or of express-slow-down 2 or later, which call init',
  );
  /** It slows promises, so it is there only if the middleware takes hits back. */
  #requestHits: RequestHits | undefined;
  #onlyCounts = false;
  /** That middleware denies when totalHits is over its own limit, which may be above the limiter's. */
  #overLimit = 0;
  /** The longest that a hit counts, if the middleware takes hits back. */
  #hitLifeMs: number | undefined;
  readonly #lastDecision = new RecentMap<Decision>(REMEMBERED_KEYS);

  constructor(options?: Omit<Options, 'overrides'>) {
    this.#options = fields('options', options, HOSTED_OPTIONS);
    this.localKeys = this.#options.store === 'memory';
  }

  /** Has the events and `stats`, once the middleware is made. */
  get limiter(): RateLimiter {
    if (this.#opened === undefined) throw this.#failure;
    return this.#opened.limiter;
  }

  init(options: MiddlewareOptions): void {
    if (this.#opened) throw misuse('a SlidingStore serves one middleware; make a new one for each');
    const { windowMs, max, limit = max, skipFailedRequests, skipSuccessfulRequests } = options;
    this.#onlyCounts = onlyCounts(options);
    try {
      // Version 6 compares the count with `max` alone, so our denials might never reach it.
      if (options.onLimitReached && max !== undefined && limit !== max)
        throw unsupported('`limit` needs express-rate-limit 7 or later. Version 6 calls it `max`.');
      if (typeof limit === 'function') {
        throw unsupported(
          "express-rate-limit asks a function `limit` only after the store has decided. Use a number, or `limitFor` of 'sliding-limiter/express'.",
        );
      }
      if (!(windowMs >= 1)) throw invalid('windowMs', windowMs, 'at least 1');
      const rule = ruleFor({ ...this.#options });
      if (this.#onlyCounts && !rule.hitsExpire) throw unsupported(rule.refusal('a count with no limit'));
      this.#opened = openLimiter(Limiter, {
        ...this.#options,
        limit: this.#onlyCounts ? MAX_UNITS : hostLimit(limit as number),
        windowInSeconds: hostSeconds(windowMs),
      });
    } catch (error) {
      // express-rate-limit only logs this, so every request gets it again.
      this.#failure = error;
      throw error;
    }
    this.prefix = JSON.stringify([this.#options.prefix, this.limiter.name, windowMs]);
    this.#overLimit = Math.max(Math.floor(Number(limit)), 0) + 1;
    if (skipFailedRequests || skipSuccessfulRequests) {
      const { longestMs, sliceMs } = policyOf(this.limiter) as Policy;
      this.#hitLifeMs = longestMs + sliceMs - 1;
      this.#requestHits = new RequestHits();
    }
  }

  async increment(key: string): Promise<Hits> {
    const { limiter } = this;
    // One count for these would be more quota for a client that hangs up before its address is read.
    if (key === undefined || key === null) {
      throw misuse(
        `express-rate-limit's key is ${key}. Either the client has hung up, or requests have no address here and you need a \`keyGenerator\`.`,
      );
    }
    // The decision is kept, and holds its id.
    const id = detached(idText(key, this.#warnings));
    noteFirstRequest(limiter);
    const pending = limiter.consume(id);
    this.#requestHits?.enter({ id, decision: pending });
    const decision = await pending;
    if (isOutageDenial(limiter, decision)) throw outageError();
    this.#lastDecision.set(id, decision);
    if (!decision.allowed)
      return this.#hits(this.#onlyCounts ? decision.count + 1 : this.#overLimit, decision.retryAfterMs);
    // Version 8 skips `decrement` after resetTime, so that must not come while this hit counts.
    return this.#hits(Math.max(1, hostCount(decision)), this.#hitLifeMs ?? decision.resetMs);
  }

  /** What versions before 6 call in place of `increment`. They never say what the limit is. */
  incr(_key: string, done: (error: Error, totalHits: number, resetTime: undefined) => void): void {
    done(tooOld('express-rate-limit', 6), 0, undefined);
  }

  async decrement(key: string): Promise<void> {
    const id = idText(key, this.#warnings);
    const hit = this.#requestHits?.current();
    // Or a client that hangs up on each request would never be limited.
    if (hit?.id === id && hit.wasDelivered === false) return;
    const decision = hit?.id === id ? await hit.decision : this.#lastDecision.get(id);
    if (!decision || (await this.limiter.refund(decision).catch(() => 0)) > 0) return;
    // The middleware never tries again, so what an outage kept from going back must wait it out.
    await mountOf<RateMount>(this.limiter).openRequests().refund(decision);
  }

  async get(key: string): Promise<Hits | undefined> {
    const decision = await this.limiter.peek(key);
    const { allowed, count, resetMs, retryAfterMs } = decision;
    return count > 0
      ? this.#hits(Math.max(1, hostCount(decision)), allowed ? resetMs : retryAfterMs)
      : undefined;
  }

  async resetKey(key: string): Promise<void> {
    await this.limiter.reset(key);
  }

  async shutdown(): Promise<void> {
    await this.#opened?.close();
    this.#requestHits?.stop();
  }

  #hits(totalHits: number, wait: number): Hits {
    return {
      totalHits,
      resetTime: new Date(Date.now() + (wait < MAX_WAIT_MS ? wait : this.limiter.windowInMs)),
    };
  }
}
