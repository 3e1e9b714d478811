// What a caller gets, and the hold that its store keeps behind it.

import { RateLimiterError } from '../common/errors';
import type { InContext } from '../platform/platform';
import type { Permit as PublicPermit } from '../public';

export const lost = (cause: string) => new RateLimiterError('ABORTED', `the permit was lost: ${cause}`);
export const heldTooLong = (ms: number) => lost(`it was held for maxHoldSeconds of ${ms / 1000}`);

const atOnce: InContext = (task) => task();

export class Hold {
  /** The holder's async context, in which listeners hear of a loss. */
  inContext: InContext = atOnce;
  readonly #free: (reason?: RateLimiterError) => unknown;
  #controller: AbortController | undefined;
  #reason: RateLimiterError | undefined;
  #isOver = false;

  /** `free` is called once, with the reason if the permit was lost. */
  constructor(free: (reason?: RateLimiterError) => unknown) {
    this.#free = free;
  }

  /** Made when asked for, since a signal costs more than the rest of a permit. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.#reason) this.#controller.abort(this.#reason);
    return this.#controller.signal;
  }

  /** A reason means that the permit is lost. The holder hears so before anybody else can have its place. */
  async end(reason?: RateLimiterError): Promise<void> {
    if (this.#isOver) return;
    this.#isOver = true;
    if (reason === undefined) return void (await this.#free());
    this.#abort(reason);
    await this.inContext(() => this.#free(reason));
  }

  /** Tells the holder to stop, and keeps its place until it has. */
  interrupt(reason: RateLimiterError): void {
    if (!this.#isOver) this.#abort(reason);
  }

  #abort(reason: RateLimiterError): void {
    this.#reason ??= reason;
    this.inContext(() => this.#controller?.abort(reason));
  }
}

export class Permit implements PublicPermit {
  readonly allowed: boolean;
  readonly limit: number;
  readonly count: number;
  readonly degraded: boolean;
  #hold: Hold | undefined;
  #ticket: number | undefined;

  /** Without a hold it is a denial. */
  constructor(limit: number, count: number, degraded: boolean, hold?: Hold) {
    this.allowed = hold !== undefined;
    this.limit = limit;
    this.count = count;
    this.degraded = degraded;
    this.#hold = hold;
  }

  /** A denial by the store, with the ticket by which a waiter may hold the id's place there. */
  static denial(limit: number, count: number, ticket: number): Permit {
    const denial = new Permit(limit, count, false);
    denial.#ticket = ticket;
    return denial;
  }

  static ticketOf(denial: Permit): number | undefined {
    return denial.#ticket;
  }

  static holdOf(permit: Permit): Hold {
    // A denial's is made only if it is needed.
    permit.#hold ??= new Hold(() => {});
    return permit.#hold;
  }

  get signal(): AbortSignal {
    return Permit.holdOf(this).signal;
  }

  /** A getter, so that the function works as a listener and a permit still compares as plain data. */
  get release(): () => Promise<void> {
    return () => Permit.holdOf(this).end();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return Permit.holdOf(this).end();
  }
}
