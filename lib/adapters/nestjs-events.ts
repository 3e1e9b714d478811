import { warn } from '../common/warnings';
import { Listeners } from '../limiter/events';
import { mountOf } from '../limiter/mount';
import type { Events, RateLimiter } from '../public';

/** The events of several limiters on one Redis, with each outage told once. */
export class MergedEvents {
  readonly #listeners = new Listeners();
  readonly #limiters = new Set<RateLimiter>();
  readonly #degraded = new Set<RateLimiter>();
  #relaysDecisions = false;

  readonly #relayDecision: Events['decision'] = (event) => {
    this.#listeners.emit('decision', event);
    // The emit may have removed a `once` listener.
    this.#updateRelay();
  };

  add(event: unknown, listener: unknown, once: boolean): void {
    this.#listeners.add(event, listener, once);
    this.#updateRelay();
  }

  remove(event: unknown, listener: unknown): void {
    this.#listeners.remove(event, listener);
    this.#updateRelay();
  }

  watch(limiter: RateLimiter): void {
    for (const known of this.#limiters) if (mountOf(known).isClosed) this.#limiters.delete(known);
    this.#limiters.add(limiter);
    if (this.#relaysDecisions) limiter.on('decision', this.#relayDecision);
    limiter.on('blocked', (event) => void this.#listeners.emit('blocked', event));
    limiter.on('degraded', (error) => {
      const isFirst = !this.#isInOutage();
      this.#degraded.add(limiter);
      // A limiter that has a listener does not warn, so warn here if the app has none.
      if (isFirst && !this.#listeners.emit('degraded', error)) warn('DEGRADED', error.message);
    });
    limiter.on('recovered', () => {
      this.#degraded.delete(limiter);
      if (!this.#isInOutage()) this.#listeners.emit('recovered');
    });
  }

  /** A limiter makes an event of each decision only while somebody listens. */
  #updateRelay(): void {
    if (this.#relaysDecisions === this.#listeners.hearDecisions) return;
    this.#relaysDecisions = this.#listeners.hearDecisions;
    for (const limiter of this.#limiters) {
      limiter[this.#relaysDecisions ? 'on' : 'off']('decision', this.#relayDecision);
    }
  }

  /** Ignores closed limiters, which never emit 'recovered'. */
  #isInOutage(): boolean {
    return [...this.#degraded].some((limiter) => !mountOf(limiter).isClosed);
  }
}
