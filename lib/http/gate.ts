// What every framework's middleware does: find the key, decide, set headers.

import { choice, optionalFunction } from '../common/input';
import { Warnings } from '../common/warnings';
import { mountOf, type RateMount } from '../limiter/mount';
import type { OpenRequests } from '../limiter/open-requests';
import type { Decision, Entry, RateLimiter } from '../public';
import { type AddressAccess, ClientKeys } from './client-key';
import { Corrections } from './corrections';
import { type HeaderAccess, HeaderWriter } from './headers';
import { isOutageDenial } from './limiters';
import { askingOnce, callCalendar, callLimit, decidingIndex, type Meter, readMeters } from './meters';
import { CALLBACKS, type GateOptions } from './options';
import { noteFirstRequest } from './own-counts';

export interface Framework<Request, Response> extends HeaderAccess<Response>, AddressAccess<Request> {
  /** Any object that stands for the whole app, if the request shows one. */
  appOf(request: Request): object | undefined;
  /** The decision that handlers see. */
  getDecision(request: Request): Decision | undefined;
  setDecision(request: Request, decision: Decision): void;
  setDecisions(request: Request, decisions: Decision[]): void;
  /** Whether the response has ended or the client has hung up. */
  isOver(request: Request, response: Response): boolean;
  /** Whether something else, such as a timeout, has sent the headers. */
  isAnswered?(response: Response): boolean;
}

export const TOO_MANY = { status: 429, text: 'Too Many Requests' } as const;
export const UNAVAILABLE = { status: 503, text: 'Service Unavailable' } as const;
/** For a client that hung up before its key was known. Counting it under another key would give it more quota. */
export const GONE = { status: 400, text: 'Bad Request' } as const;
export type Refusal = typeof TOO_MANY | typeof UNAVAILABLE | typeof GONE;

/** A request's decision, one per entry of `limits`, or why it has none. */
export type Outcome = Decision | Decision[] | 'skipped' | 'gone';

/** Dry-run decisions that were put on a request, where a live limit's decision replaces them. */
const dryRunDecisions = new WeakSet<Decision>();

export class Gate<Request, Response> {
  /** Whether any limit has an `actualCost`. */
  readonly settles: boolean;
  /** One for each meter, if charges may be corrected. */
  readonly #openRequests: readonly OpenRequests[];
  readonly #limiter: RateLimiter;
  readonly #meters: readonly Meter<Request, Response>[];
  readonly #options: GateOptions<Request, Response>;
  readonly #framework: Framework<Request, Response>;
  readonly #headers: readonly HeaderWriter<Response>[];
  readonly #clientKeys: ClientKeys<Request>;
  readonly #dryRun: boolean;
  readonly #needsCallbacks: boolean;
  #hasServed = false;

  constructor(
    limiters: readonly RateLimiter[],
    options: GateOptions<Request, Response> & { onDenied?: unknown },
    framework: Framework<Request, Response>,
    warnings = new Warnings(),
  ) {
    for (const callback of CALLBACKS) optionalFunction(callback, options[callback]);
    const { ipv6Subnet, cost, limitFor, calendarFor, skip, limits } = options;
    this.#limiter = limiters[0];
    this.#meters = readMeters(limiters, options);
    this.settles = this.#meters.some(({ actualCost }) => actualCost);
    const corrected = this.settles || options.refundWhen ? limiters : [];
    this.#openRequests = corrected.map((limiter) => mountOf<RateMount>(limiter).openRequests());
    this.#options = options;
    this.#framework = framework;
    this.#headers = limiters.map(() => new HeaderWriter(options.headers, framework));
    this.#clientKeys = new ClientKeys(ipv6Subnet, framework, warnings);
    this.#dryRun = choice('dryRun', options.dryRun, [false, true]);
    this.#needsCallbacks = Boolean(cost ?? limitFor ?? calendarFor ?? skip ?? limits);
  }

  /** Charges the request. */
  decide(request: Request): Promise<Outcome> {
    if (!this.#hasServed) {
      this.#hasServed = true;
      for (const { limiter } of this.#meters) noteFirstRequest(limiter, this.#framework.appOf(request));
    }
    if (this.#needsCallbacks) return this.#askAndDecide(request);
    // The usual case, without the promises that awaiting each callback would take.
    try {
      const { key } = this.#options;
      const id = key ? key(request) : this.#clientKeys.of(request);
      if (typeof id === 'string') return this.#limiter.consume(id);
      return Promise.resolve(id).then<Outcome>((awaited) =>
        this.#isGone(request, awaited) ? 'gone' : this.#limiter.consume(awaited),
      );
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Shows the decision to the handlers and the client, and says how to refuse the request if it must be. */
  applyOutcome(request: Request, response: Response, outcome: Outcome): Refusal | undefined {
    if (typeof outcome === 'string') return outcome === 'gone' && !this.#dryRun ? GONE : undefined;
    const index = Array.isArray(outcome) ? decidingIndex(this.#meters, outcome) : 0;
    const decision = Array.isArray(outcome) ? outcome[index] : outcome;
    this.#expose(request, response, decision, outcome);
    if (this.#dryRun) return undefined;
    if (!decision.allowed)
      return isOutageDenial(this.#meters[index].limiter, decision) ? UNAVAILABLE : TOO_MANY;
    // If the client is gone, `actualCost` is asked at once, so anything that the handler then used would be free.
    return this.settles && this.#framework.isOver(request, response) ? GONE : undefined;
  }

  /** The charges that may be refunded or settled after the response, if any. The caller must `apply` them. */
  correctionsOf(request: Request, outcome: Outcome): Corrections<Request, Response> | undefined {
    if (typeof outcome === 'string' || this.#openRequests.length === 0) return undefined;
    const decisions = Array.isArray(outcome) ? outcome : [outcome];
    if (!decisions.every(({ allowed }) => allowed)) return undefined;
    const charges = decisions.map((decision, index) => ({
      decision,
      actualCost: this.#meters[index].actualCost,
      open: this.#openRequests[index],
    }));
    return new Corrections(request, charges);
  }

  #expose(request: Request, response: Response, decision: Decision, all: Decision | Decision[]): void {
    const framework = this.#framework;
    const earlier = framework.getDecision(request);
    const followsDryRun = earlier !== undefined && dryRunDecisions.has(earlier);
    if (this.#dryRun) {
      if (earlier && !followsDryRun) return;
      dryRunDecisions.add(decision);
    }
    framework.setDecision(request, decision);
    // A copy, since the handler may sort or empty it.
    if (Array.isArray(all)) framework.setDecisions(request, [...all]);
    if (framework.isAnswered?.(response)) return;
    const headers = this.#headers[0];
    if (followsDryRun && !this.#dryRun) headers.erase(response);
    if (Array.isArray(all)) this.#writeAllHeaders(response, decision, all);
    else headers.write(response, decision);
    if (!this.#dryRun) headers.writeRetryAfter(response, decision);
  }

  #writeAllHeaders(response: Response, deciding: Decision, decisions: Decision[]): void {
    for (const [index, decision] of decisions.entries()) {
      if (decision === deciding) this.#headers[index].write(response, decision);
      else this.#headers[index].writeListed(response, decision);
    }
  }

  async #askAndDecide(request: Request): Promise<Outcome> {
    const { key, cost, limitFor, calendarFor, skip, limits } = this.#options;
    if (skip && (await skip(request))) return 'skipped';
    if (limits) return this.#decideAll(request);
    const id = key ? await key(request) : this.#clientKeys.of(request);
    if (this.#isGone(request, id)) return 'gone';
    const units = cost && (await cost(request));
    return this.#limiter.consume(id, {
      cost: units,
      limit: callLimit(limitFor && (await limitFor(request))),
      ...(calendarFor && callCalendar(await calendarFor(request))),
    });
  }

  async #decideAll(request: Request): Promise<Outcome> {
    const ask = askingOnce(request);
    const addressOf = () => this.#clientKeys.of(request);
    const entries: Entry[] = [];
    for (const { limiter, key, cost, limitFor, calendarFor } of this.#meters) {
      const id = await ask(key ?? addressOf);
      if (this.#isGone(request, id)) return 'gone';
      const units = cost && (await ask(cost));
      const limit = callLimit(limitFor && (await ask(limitFor)));
      entries.push({
        limiter,
        id,
        cost: units,
        limit,
        ...(calendarFor && callCalendar(await ask(calendarFor))),
      });
    }
    // Use the limiter's own class. An edge bundle has its own copy, and a copy accepts only its own instances.
    return (await (this.#limiter.constructor as typeof RateLimiter).consumeAll(entries)).decisions;
  }

  #isGone(request: Request, id: unknown): boolean {
    return (id === undefined || id === null) && this.#framework.hasHungUp(request);
  }
}
