// Keeps a limiter's permits alive in Redis, notices their loss, and sees to it that they are freed.

import { closed } from '../common/errors';
import type { Timers } from '../common/timers';
import type { Interruptions } from '../store/redis/interruptions';
import { StoreFailure } from '../store/store';
import { Hold, heldTooLong, lost } from './permit';
import type { Answer, Steps } from './steps';
import type { PermitContext } from './store';

const RENEWALS_PER_LEASE = 3;
/** The holder gives up a little before Redis does, since timers fire late and clocks drift. */
const TRUSTED_SHARE = 0.95;
const MAX_RETRY_MS = 1000;
/** A server that hangs runs what it was sent whenever it wakes. */
const ABANDON_FOR_MS = 600_000;

export interface Ticket {
  readonly id: string;
  readonly token: string;
  /** Whether Redis may have the token. */
  wasSent: boolean;
  /** Whether a command that would add the token may still be on its way. */
  isInDoubt: boolean;
}

interface Lease {
  readonly ticket: Ticket;
  readonly hold: Hold;
  readonly heldUntil: number;
  validUntil: number;
  /** False while the permit runs on the word of `onStoreError`. */
  isBacked: boolean;
  isRenewing: boolean;
  /** The connection's count of them when Redis last had the permit. */
  interruptions: number;
}

/** An error reply is the end of a command. Silence is not. */
export function mayRunLate({ mayHaveRun, error }: StoreFailure): boolean {
  return mayHaveRun && error.code !== 'STORE_REFUSED' && error.code !== 'WRONG_TYPE';
}

export class Leases {
  readonly #context: PermitContext;
  readonly #steps: Steps;
  readonly #interruptions: Interruptions;
  readonly #timers: Timers;
  readonly #periodMs: number;
  readonly #trustedMs: number;
  readonly #leases = new Set<Lease>();
  /** Renewals and releases that failed. */
  readonly #retries = new Map<Ticket, () => unknown>();
  #isTicking = false;
  #awaitsRetry = false;
  #isClosed = false;

  constructor(context: PermitContext, steps: Steps) {
    this.#context = context;
    this.#steps = steps;
    this.#interruptions = steps.connection.interruptions;
    this.#timers = context.platform.timers;
    this.#periodMs = context.policy.leaseMs / RENEWALS_PER_LEASE;
    this.#trustedMs = context.policy.leaseMs * TRUSTED_SHARE;
  }

  get size(): number {
    return this.#leases.size;
  }

  /** Whether a lease that was asked for then has not ended yet. */
  isValid(sentAt: number): boolean {
    return this.#timers.now() < sentAt + this.#trustedMs;
  }

  /** `grant` is undefined for a permit that Redis did not give. */
  start(ticket: Ticket, grant: Answer | undefined, onEnd: () => void): Hold {
    const now = this.#timers.now();
    const lease: Lease = {
      ticket,
      hold: new Hold((reason) => {
        this.#leases.delete(lease);
        if (this.#leases.size === 0) this.#interruptions.unwatch(this.#writeBack);
        const freeing = this.free(ticket);
        onEnd();
        if (reason) this.#context.onLost(ticket.id, reason);
        return freeing;
      }),
      heldUntil: now + this.#context.policy.maxHoldMs,
      validUntil: (grant?.sentAt ?? now) + this.#trustedMs,
      isBacked: grant !== undefined,
      isRenewing: false,
      interruptions: grant?.interruptions ?? this.#interruptions.count,
    };
    this.#leases.add(lease);
    this.#interruptions.watch(this.#writeBack);
    this.#watch(lease);
    this.#keepTicking();
    if (!lease.isBacked) this.#retryLater(ticket, () => this.#renew(lease));
    else if (lease.validUntil < now + 2 * this.#periodMs || this.#mayBeGone(lease)) this.#renew(lease);
    return lease.hold;
  }

  /** Resolves after the first try. */
  async free(ticket: Ticket, since = this.#timers.now()): Promise<void> {
    const { id, token, wasSent, isInDoubt } = ticket;
    this.#retries.delete(ticket);
    if (!wasSent) return;
    const outcome = await this.#steps.take(id, isInDoubt ? 'abandon' : 'release', token);
    if (!(outcome instanceof StoreFailure)) return;
    const triesForMs = Math.max(this.#context.policy.leaseMs, ticket.isInDoubt ? ABANDON_FOR_MS : 0);
    if (this.#timers.now() < since + triesForMs) this.#retryLater(ticket, () => this.free(ticket, since));
  }

  retry(): void {
    const tasks = [...this.#retries.values()];
    this.#retries.clear();
    for (const task of tasks) task();
  }

  close(): void {
    this.#isClosed = true;
    for (const { hold } of this.#leases) hold.end(closed());
    this.retry();
  }

  /** Redis may have restarted, or been replaced, since it last had the permit. */
  #mayBeGone(lease: Lease): boolean {
    return lease.interruptions !== this.#interruptions.count;
  }

  readonly #writeBack = (): void => {
    for (const lease of this.#leases) if (this.#mayBeGone(lease)) this.#renew(lease);
  };

  /** One timer for all, so that an id's renewals share a command. */
  #keepTicking(): void {
    if (this.#isTicking || this.#leases.size === 0) return;
    this.#isTicking = true;
    this.#timers.unrefTimeout(this.#periodMs, () => {
      this.#isTicking = false;
      for (const lease of this.#leases) {
        this.#renew(lease);
        this.#watch(lease);
      }
      this.#keepTicking();
    });
  }

  /** Gives a timer of its own to a permit that may end before the next tick can see to it. */
  #watch(lease: Lease): void {
    const leftMs = Math.min(lease.validUntil, lease.heldUntil) - this.#timers.now();
    if (leftMs > 1.25 * this.#periodMs) return;
    this.#timers.unrefTimeout(
      Math.max(1, Math.ceil(leftMs)),
      () => this.#isAlive(lease) && this.#watch(lease),
    );
  }

  /** Ends a permit whose time is up. */
  #isAlive(lease: Lease): boolean {
    if (!this.#leases.has(lease)) return false;
    const now = this.#timers.now();
    if (now >= lease.heldUntil) lease.hold.end(heldTooLong(this.#context.policy.maxHoldMs));
    else if (now >= lease.validUntil) lease.hold.end(lost('it could not be renewed within leaseSeconds'));
    return this.#leases.has(lease);
  }

  async #renew(lease: Lease): Promise<void> {
    if (!this.#isAlive(lease) || lease.isRenewing) return;
    const { ticket } = lease;
    const claims = !lease.isBacked || this.#mayBeGone(lease);
    const { wasSent } = ticket;
    [lease.isRenewing, ticket.wasSent] = [true, true];
    const outcome = await this.#steps.take(ticket.id, claims ? 'claim' : 'renew', ticket.token);
    lease.isRenewing = false;
    if (outcome instanceof StoreFailure) {
      ticket.wasSent = wasSent || outcome.mayHaveRun;
      ticket.isInDoubt ||= claims && mayRunLate(outcome);
      if (this.#isAlive(lease)) this.#carryOn(lease);
    } else if (outcome.holds) {
      [lease.isBacked, lease.validUntil] = [true, outcome.sentAt + this.#trustedMs];
      lease.interruptions = outcome.interruptions;
      if (this.#mayBeGone(lease)) this.#renew(lease);
    } else if (!claims && this.#mayBeGone(lease)) {
      // The connection changed while the renewal was on its way.
      this.#renew(lease);
    } else {
      lease.hold.end(lost('Redis no longer has it'));
    }
  }

  /** A policy that gives permits without Redis also lets them run without it. */
  get #runsWithoutRedis(): boolean {
    return ['memory', 'allow'].includes(this.#context.policy.onStoreError);
  }

  #carryOn(lease: Lease): void {
    if (this.#runsWithoutRedis)
      [lease.isBacked, lease.validUntil] = [false, this.#timers.now() + this.#trustedMs];
    this.#retryLater(lease.ticket, () => this.#renew(lease));
  }

  #retryLater(ticket: Ticket, task: () => unknown): void {
    if (this.#isClosed) return;
    this.#retries.set(ticket, task);
    if (this.#awaitsRetry) return;
    this.#awaitsRetry = true;
    this.#timers.unrefTimeout(Math.min(this.#periodMs / 2, MAX_RETRY_MS), () => {
      this.#awaitsRetry = false;
      this.retry();
    });
  }
}
