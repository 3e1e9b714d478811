// Our own emitter, since browsers lack Node's, and since a listener's error must not fail a decision.

import { invalid, messageOf } from '../common/errors';
import { choice } from '../common/input';
import { warn } from '../common/warnings';

export const EVENTS = ['degraded', 'recovered', 'decision', 'blocked'] as const;
export const QUOTA_EVENTS = [...EVENTS, 'alert'] as const;

interface Subscription {
  readonly event: string;
  readonly listener: (...message: unknown[]) => unknown;
  readonly once: boolean;
  /** A listener for decisions may fail a million times, and gets one warning. */
  hasFailed: boolean;
}

export class Listeners {
  /** Fields, since they are read for every decision. */
  hearDecisions = false;
  hearAlerts = false;
  #subscriptions: Subscription[] = [];
  readonly #events: readonly [string, ...string[]];

  constructor(events: readonly [string, ...string[]] = EVENTS) {
    this.#events = events;
  }

  add(event: unknown, listener: unknown, once: boolean): void {
    // `events.once` also listens for 'error', which a limiter never emits.
    if (event === 'error') return;
    if (typeof listener !== 'function') throw invalid('listener', listener, 'a function');
    const name = choice('event', event ?? null, this.#events);
    this.#replace([
      ...this.#subscriptions,
      { event: name, listener: listener as Subscription['listener'], once, hasFailed: false },
    ]);
  }

  remove(event: unknown, listener: unknown): void {
    this.#replace(this.#subscriptions.filter((one) => one.event !== event || one.listener !== listener));
  }

  /** Returns whether anybody listened. */
  emit(event: string, ...message: unknown[]): boolean {
    const due = this.#subscriptions.filter((one) => one.event === event);
    if (due.some(({ once }) => once))
      this.#replace(this.#subscriptions.filter((one) => one.event !== event || !one.once));
    for (const subscription of due) {
      try {
        const result = subscription.listener(...message) as PromiseLike<unknown> | undefined;
        if (typeof result?.then === 'function')
          result.then(undefined, (failure) => complain(subscription, failure));
      } catch (failure) {
        complain(subscription, failure);
      }
    }
    return due.length > 0;
  }

  #replace(subscriptions: Subscription[]): void {
    this.#subscriptions = subscriptions;
    this.hearDecisions = subscriptions.some(({ event }) => event === 'decision');
    this.hearAlerts = subscriptions.some(({ event }) => event === 'alert');
  }
}

function complain(subscription: Subscription, failure: unknown): void {
  if (!subscription.hasFailed)
    warn('LISTENER', `a listener for '${subscription.event}' failed: ${messageOf(failure)}`);
  subscription.hasFailed = true;
}
