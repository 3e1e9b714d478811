// Keeps a limiter's permits alive in Redis, notices their loss, and sees to it that they are freed.

import { closed, type RateLimiterError } from '../common/errors';
import type { Timers } from '../common/timers';
import { ABANDON, CLAIM, type PermitRequest, RELEASE, RENEW } from '../model/request';
import type { Interruptions } from '../store/redis/interruptions';
import { Cohorts } from './cohorts';
import type { Lease } from './lease';
import { Hold, heldTooLong, lost } from './permit';
import type { PermitContext } from './store';

const RENEWALS_PER_LEASE = 3;
/** The holder gives up a little before Redis does, since timers fire late and clocks drift. */
const TRUSTED_SHARE = 0.95;
const MAX_RETRY_MS = 1000;
/** How long we try to take back a token in doubt. A server that hangs runs its commands whenever it wakes. */
const ABANDON_FOR_MS = 600_000;
/** After an outage all leases are due at once. With more on their way, the garbage collector would stall. */
const MAX_RETRIES_IN_FLIGHT = 2048;
const NEVER = Number.POSITIVE_INFINITY;

/** Sends a request for the lease, as `PermitRequest` describes. It rejects with a `StoreFailure`. */
export type Send = (
  lease: Lease,
  operation: PermitRequest['operation'],
  onDoubt?: () => void,
) => Promise<number>;

/** When a command left, which is no later than Redis began the lease, and the count of interruptions then. */
export interface Departure {
  readonly at: number;
  readonly interruptions: number;
}

export class Leases {
  /** How many permits are held. */
  held = 0;
  readonly #context: PermitContext;
  readonly #send: Send;
  readonly #onEnd: (id: string) => void;
  readonly #interruptions: Interruptions;
  readonly #timers: Timers;
  readonly #periodMs: number;
  readonly #retryMs: number;
  readonly #trustedMs: number;
  readonly #cohorts: Cohorts<Lease>;
  #tracked = 0;
  #retriesInFlight = 0;
  #isClosed = false;

  constructor(context: PermitContext, interruptions: Interruptions, send: Send, onEnd: (id: string) => void) {
    this.#context = context;
    this.#send = send;
    this.#onEnd = onEnd;
    this.#interruptions = interruptions;
    this.#timers = context.platform.timers;
    this.#periodMs = context.policy.leaseMs / RENEWALS_PER_LEASE;
    this.#retryMs = Math.min(this.#periodMs / 2, MAX_RETRY_MS);
    this.#trustedMs = context.policy.leaseMs * TRUSTED_SHARE;
    this.#cohorts = new Cohorts(this.#timers, this.#periodMs, this.#visit);
  }

  depart(): Departure {
    return { at: this.#timers.now(), interruptions: this.#interruptions.count };
  }

  /** Whether a lease that was asked for then has yet to end. */
  isValid({ at }: Departure): boolean {
    return this.#timers.now() < at + this.#trustedMs;
  }

  /** `granted` is undefined for a permit that Redis did not give. */
  start(lease: Lease, granted: Departure | undefined): Hold {
    const now = this.#timers.now();
    lease.state = 'held';
    lease.hold = new Hold((reason) => this.#end(lease, reason));
    lease.endsAt = now + this.#context.policy.maxHoldMs;
    this.held++;
    if (granted) this.#confirm(lease, granted);
    else this.#carryOn(lease);
    this.#track(lease);
    if (granted && (lease.validUntil < now + 2 * this.#periodMs || this.#mayBeGone(lease)))
      void this.#renew(lease);
    return lease.hold;
  }

  /** Takes note that Redis may add the token, or has done so, with no answer that says so. */
  doubt(lease: Lease): void {
    lease.mayBeStored = lease.isInDoubt = true;
    if (lease.state === 'ended' && !this.#isClosed) void this.free(lease);
  }

  /** Resolves after the first try. */
  free(lease: Lease): Promise<void> {
    lease.state = 'ended';
    // A retry could put a claim that is on its way behind the release.
    if (lease.sending === CLAIM) lease.mayBeStored = lease.isInDoubt = true;
    lease.endsAt =
      this.#timers.now() + Math.max(this.#context.policy.leaseMs, lease.isInDoubt ? ABANDON_FOR_MS : 0);
    return this.#tryToFree(lease);
  }

  close(): void {
    this.#isClosed = true;
    const error = closed();
    for (const leases of this.#cohorts.inParts()) {
      for (const lease of leases)
        void (lease.state === 'held' ? lease.hold?.end(error) : this.#tryToFree(lease));
    }
  }

  #end(lease: Lease, reason: RateLimiterError | undefined): Promise<void> {
    this.held--;
    const freeing = this.free(lease);
    this.#onEnd(lease.id);
    if (reason) this.#context.onLost(lease.id, reason);
    return freeing;
  }

  async #tryToFree(lease: Lease): Promise<void> {
    this.#untrack(lease);
    if (!lease.mayBeStored) return;
    try {
      await this.#send(lease, lease.isInDoubt ? ABANDON : RELEASE);
    } catch {
      if (this.#isClosed || this.#timers.now() >= lease.endsAt) return;
      lease.retryAt = this.#timers.now() + this.#retryMs;
      this.#track(lease);
    }
  }

  /** Redis may have restarted, or been replaced, since it last had the permit. */
  #mayBeGone(lease: Lease): boolean {
    return lease.interruptions !== this.#interruptions.count;
  }

  readonly #visit = (lease: Lease, now: number, isRenewalDue: boolean): number => {
    // Retries that are nearly due go along, so that a cohort's share a command.
    const isRetryDue = now >= lease.retryAt - this.#retryMs / 2;
    const mayRetry = this.#retriesInFlight < MAX_RETRIES_IN_FLIGHT;
    if ((isRetryDue && mayRetry) || (isRenewalDue && lease.state === 'held')) void this.#retry(lease);
    else {
      if (isRetryDue) lease.retryAt = now + this.#retryMs;
      this.#isAlive(lease, now);
    }
    return lease.cohort ? nextWorkOf(lease) : NEVER;
  };

  readonly #writeBack = async (): Promise<void> => {
    for (const leases of this.#cohorts.inParts()) {
      const due = leases.filter((lease) => lease.retryAt < NEVER || this.#mayBeGone(lease));
      await Promise.all(due.map((lease) => this.#retry(lease)));
      // In an outage the calls may fail without letting the event loop turn.
      if (due.length > 0) await new Promise<void>(this.#timers.nextTurn);
    }
  };

  async #retry(lease: Lease): Promise<void> {
    this.#retriesInFlight++;
    await (lease.state === 'held' ? this.#renew(lease) : this.#tryToFree(lease));
    this.#retriesInFlight--;
  }

  /** Ends a permit whose time is up. */
  #isAlive(lease: Lease, now = this.#timers.now()): boolean {
    if (lease.state !== 'held') return false;
    if (now >= lease.endsAt) void lease.hold?.end(heldTooLong(this.#context.policy.maxHoldMs));
    else if (now >= lease.validUntil)
      void lease.hold?.end(lost('it could not be renewed within leaseSeconds'));
    return lease.state === 'held';
  }

  async #renew(lease: Lease): Promise<void> {
    lease.retryAt = NEVER;
    if (!this.#isAlive(lease) || lease.sending) return;
    const operation = lease.isConfirmed && !this.#mayBeGone(lease) ? RENEW : CLAIM;
    const departure = this.depart();
    lease.sending = operation;
    const onDoubt = operation === CLAIM ? () => this.doubt(lease) : undefined;
    const count = await this.#send(lease, operation, onDoubt).catch(() => undefined);
    lease.sending = undefined;
    if (lease.state !== 'held') return;
    if (count === undefined) return this.#noteFailure(lease);
    if (count > 0) this.#confirm(lease, departure);
    else if (operation === CLAIM || !this.#mayBeGone(lease))
      return lease.hold?.end(lost('Redis no longer has it'));
    // The connection may have changed while the command was on its way.
    if (this.#mayBeGone(lease)) await this.#renew(lease);
  }

  #confirm(lease: Lease, { at, interruptions }: Departure): void {
    lease.isConfirmed = lease.mayBeStored = true;
    lease.validUntil = at + this.#trustedMs;
    lease.interruptions = interruptions;
  }

  #noteFailure(lease: Lease): void {
    if (!this.#isAlive(lease)) return;
    // A policy that gives permits without Redis also lets them run without it.
    if (['memory', 'allow'].includes(this.#context.policy.onStoreError)) this.#carryOn(lease);
    else lease.retryAt = this.#timers.now() + this.#retryMs;
    this.#track(lease);
  }

  #carryOn(lease: Lease): void {
    lease.isConfirmed = false;
    lease.validUntil = this.#timers.now() + this.#trustedMs;
    lease.retryAt = this.#timers.now() + this.#retryMs;
  }

  /** Makes sure that the lease is visited when its next work is due. */
  #track(lease: Lease): void {
    if (!lease.cohort && this.#tracked++ === 0) this.#interruptions.watch(this.#writeBack);
    lease.cohort ??= this.#cohorts.add(lease);
    this.#cohorts.wake(lease.cohort, nextWorkOf(lease));
  }

  #untrack(lease: Lease): void {
    if (!lease.cohort) return;
    this.#cohorts.remove(lease, lease.cohort);
    [lease.cohort, lease.retryAt] = [undefined, NEVER];
    if (--this.#tracked === 0) this.#interruptions.unwatch(this.#writeBack);
  }
}

function nextWorkOf({ state, retryAt, validUntil, endsAt }: Lease): number {
  return state === 'held' ? Math.min(retryAt, validUntil, endsAt) : retryAt;
}
