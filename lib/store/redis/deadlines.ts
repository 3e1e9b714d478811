// Keeps `maxWaitMs`, and warns of overload. The timeout notices neither, since Redis keeps answering meanwhile.

import { RateLimiterError } from '../../common/errors';
import { StoreFailure } from '../failure';
import type { Call } from './call';
import type { Connection } from './connection';

/** The timer keeps the connection from being collected, so it must not run for long. */
const MAX_PAUSE_MS = 250;

/** Calls that were made at about one time. Retries may send them in several parts. */
export class Batch {
  /** By the timers' clock. No call is sent after it. */
  readonly deadline: number;
  /** It has waited past the timeout, and not because the event loop was busy. */
  isLate = false;
  #unsettled: number;

  constructor(
    readonly watcher: DeadlineWatcher,
    public calls: readonly Call[],
    readonly startedAt: number,
    readonly isUrgent: boolean,
  ) {
    this.deadline = isUrgent ? Number.POSITIVE_INFINITY : startedAt + watcher.maxWaitMs;
    this.#unsettled = calls.length;
  }

  answer(call: Call, answer: Float64Array, at: number): void {
    if (!this.#settles(call)) {
      call.request.onDoubt?.();
      return;
    }
    if (this.isLate) call.caller.overloaded();
    call.caller.answered(call, answer, at);
  }

  fail(call: Call, failure: StoreFailure): void {
    if (failure.mayRunLate) call.request.onDoubt?.();
    this.giveUp(call, failure);
  }

  /** Fails the call for its caller. Whether it ran is known only when the transport gives its outcome. */
  giveUp(call: Call, failure: StoreFailure): void {
    if (!this.#settles(call)) return;
    const isOverdue = failure.error.code === 'STORE_TIMEOUT' && this.watcher.isOverload(this);
    if (isOverdue) call.caller.overloaded();
    call.caller.failed(call, isOverdue ? this.watcher.overdue : failure);
  }

  #settles(call: Call): boolean {
    if (call.isSettled) return false;
    call.isSettled = true;
    this.watcher.connection.pending--;
    if (--this.#unsettled === 0) {
      this.watcher.batches.delete(this);
      // A Set's old tables linger in V8's old space. They would keep every call alive until a full collection.
      this.calls = [];
    }
    return true;
  }
}

export class DeadlineWatcher {
  /** Oldest first. */
  readonly batches = new Set<Batch>();
  #overdue: StoreFailure | undefined;
  #isWatching = false;

  constructor(
    readonly connection: Connection,
    readonly maxWaitMs: number,
  ) {}

  get overdue(): StoreFailure {
    const message = `Redis gave no answer within maxWaitMs of ${this.maxWaitMs}`;
    this.#overdue ??= new StoreFailure(new RateLimiterError('STORE_TIMEOUT', message), true, false);
    return this.#overdue;
  }

  watch(calls: readonly Call[], startedAt: number, isUrgent: boolean): Batch {
    const batch = new Batch(this, calls, startedAt, isUrgent);
    this.batches.add(batch);
    if (!this.#isWatching) this.#lookIn(Math.min(this.maxWaitMs, this.connection.timeoutMs));
    return batch;
  }

  /** Whether a timeout was the deadline's. The transport drops unsent commands then too, by its own clock. */
  isOverload({ deadline }: Batch): boolean {
    return this.connection.transport.isHealthy && this.connection.timers.now() >= deadline - 1;
  }

  #lookIn(ms: number): void {
    const { timers } = this.connection;
    this.#isWatching = true;
    // Replies that came while the event loop was busy come first. One turn reads them, and the next delivers them.
    const look = () => timers.nextTurn(() => this.#look());
    timers.unrefTimeout(Math.min(ms, MAX_PAUSE_MS), () => timers.nextTurn(look));
  }

  #look(): void {
    const { timers, timeoutMs } = this.connection;
    const now = timers.now();
    let next = Number.POSITIVE_INFINITY;
    this.#isWatching = false;
    for (const batch of this.batches) {
      batch.isLate = now >= batch.startedAt + timeoutMs;
      if (now >= batch.deadline) for (const call of batch.calls) batch.giveUp(call, this.overdue);
      else next = Math.min(next, batch.deadline, batch.isLate ? next : batch.startedAt + timeoutMs);
    }
    if (this.batches.size > 0) this.#lookIn(next - now);
  }
}
