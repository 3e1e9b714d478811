// Sends the steps of `lua/permits.lua`. An id has one command under way, and what comes meanwhile goes in
// the next. So no retry can reorder its steps, and any number of them cost one command.

import { RateLimiterError } from '../common/errors';
import type { Keys } from '../protocol/keys';
import type { Outage } from '../store/outage/state';
import type { Connection } from '../store/redis/connection';
import { StoreFailure } from '../store/store';

/** Redis serves nobody else while a command runs. */
const STEPS_PER_COMMAND = 1000;

/** A number is the limit under which to take a permit. */
export type Action = number | 'claim' | 'renew' | 'release' | 'abandon';

export interface Answer {
  readonly holds: boolean;
  readonly count: number;
  /** Redis began the lease no earlier than this. */
  readonly sentAt: number;
  /** The connection's count of them at that time. */
  readonly interruptions: number;
}

interface Step {
  readonly action: Action;
  readonly token: string;
  readonly deadline: number;
  isSent: boolean;
  isSettled: boolean;
  settle(outcome: Answer | StoreFailure): void;
}

export class Steps {
  pending = 0;
  readonly #queues = new Map<string, Step[]>();
  readonly #senders = new Set<Promise<void>>();

  constructor(
    readonly connection: Connection,
    readonly keys: Keys,
    readonly outage: Outage,
    readonly leaseMs: number,
  ) {}

  /** Never rejects. */
  take(id: string, action: Action, token: string, maxWaitMs = Infinity): Promise<Answer | StoreFailure> {
    const { timers } = this.connection;
    return new Promise((resolve) => {
      const giveUp = () => {
        const message = `Redis gave no answer within maxWaitMs of ${maxWaitMs}`;
        step.settle(new StoreFailure(new RateLimiterError('STORE_TIMEOUT', message), step.isSent, false));
      };
      // Replies that came while the event loop was busy are read first.
      const cancel =
        maxWaitMs < Infinity ? timers.timeout(maxWaitMs, () => timers.nextTurn(giveUp)) : undefined;
      const step: Step = {
        action,
        token,
        deadline: timers.now() + maxWaitMs,
        isSent: false,
        isSettled: false,
        settle: (outcome) => {
          if (step.isSettled) return;
          step.isSettled = true;
          cancel?.();
          this.pending--;
          if (outcome instanceof StoreFailure) this.outage.noteFailure(outcome);
          resolve(outcome);
        },
      };
      this.pending++;
      this.#enqueue(id, step);
    });
  }

  async drain(): Promise<void> {
    while (this.#senders.size > 0) await Promise.all(this.#senders);
  }

  #enqueue(id: string, step: Step): void {
    if (this.#queues.get(id)?.push(step)) return;
    const queue = [step];
    this.#queues.set(id, queue);
    const sender: Promise<void> = Promise.resolve().then(async () => {
      while (queue.length > 0) await this.#sendNext(id, queue);
      this.#queues.delete(id);
      this.#senders.delete(sender);
    });
    this.#senders.add(sender);
  }

  async #sendNext(id: string, queue: Step[]): Promise<void> {
    const steps = queue.splice(0, STEPS_PER_COMMAND).filter((step) => !step.isSettled);
    if (steps.length === 0) return;
    const { timers, transport } = this.connection;
    const [sentAt, interruptions] = [timers.now(), this.connection.interruptions.count];
    const maxWaitMs = Math.max(1, ...steps.map(({ deadline }) => Math.ceil(deadline - sentAt)));
    const args = [`${this.leaseMs}`, ...steps.flatMap(({ action, token }) => [`${action}`, token])];
    for (const step of steps) step.isSent = true;
    try {
      const { reply } = await this.connection.runScript('permits', [this.keys.of(id)], args, { maxWaitMs });
      this.outage.noteAnswer(true);
      for (const [index, count] of (reply as number[]).entries())
        steps[index].settle({ holds: count > 0, count: Math.abs(count), sentAt, interruptions });
    } catch (thrown) {
      const { error, mayHaveRun, isOutage } = thrown as StoreFailure;
      const isOverload =
        error.code === 'QUEUE_FULL' || (error.code === 'STORE_TIMEOUT' && transport.isHealthy);
      const isDown = isOutage && !isOverload;
      for (const step of steps) step.settle(new StoreFailure(error, mayHaveRun, isDown));
      // Those behind would only wait out a second timeout.
      if (isDown) for (const step of queue.splice(0)) step.settle(new StoreFailure(error, false, true));
    }
  }
}
