// Requests whose charges a middleware has yet to correct. They keep the store of a closed limiter open.

import { closed } from '../common/errors';
import { endsWithin, Tasks } from '../common/tasks';
import type { Timers } from '../common/timers';
import { warn } from '../common/warnings';
import type { Decision } from '../public';
import type { Backend } from '../store/backend';
import type { Ledger } from './ledger';

/** Well within the ten seconds that `docker stop` gives a process. */
export const SHUTDOWN_MS = 5000;

export class OpenRequests {
  /** Each ends once its charge has been corrected. */
  readonly requests = new Tasks();
  readonly #name: string;
  readonly #ledger: Ledger;
  readonly #backend: Backend;
  readonly #timers: Timers;
  #isClosed = false;

  constructor(name: string, ledger: Ledger, backend: Backend, timers: Timers) {
    this.#name = name;
    this.#ledger = ledger;
    this.#backend = backend;
    this.#timers = timers;
  }

  // Nobody would try these again, so they wait out an outage under every policy.

  async refund(decision: Decision): Promise<void> {
    await this.#ledger.takeBack(this.#chargeOf(decision));
  }

  /** Resolves to false if the charge was settled before. */
  async settle(decision: Decision, actualCost: number): Promise<boolean> {
    this.#chargeOf(decision);
    return this.#ledger.settle(decision, actualCost, true);
  }

  /** Charges what the request has used since it was settled. */
  async addTo(decision: Decision, units: number): Promise<void> {
    if (units > 0) await this.#ledger.addTo(this.#chargeOf(decision), units);
  }

  estimateOf(decision: Decision): number {
    return this.#ledger.chargeOf(decision).units;
  }

  /** Waits for the requests that are open now, and resolves to whether they ended in time. */
  async drain(): Promise<boolean> {
    const hasEnded = await endsWithin(SHUTDOWN_MS, this.#timers.timeout, this.#ended());
    const { count } = this.requests;
    if (!hasEnded && count > 0) {
      warn(
        'UNSETTLED',
        `${SHUTDOWN_MS} ms after close(), the limiter '${this.#name}' does not know the cost of ${count} of its requests. Their estimates stay, unless they end before the process does.`,
      );
    }
    return hasEnded;
  }

  /** Calls `release` once none is open, but waits for that only for a time. */
  async close(release: () => Promise<void>): Promise<void> {
    const end = () => {
      this.#isClosed = true;
      return release();
    };
    if (await this.drain()) return end();
    void this.#ended().then(end);
    await this.#backend.keeper?.backlog.sendAll();
  }

  async #ended(): Promise<void> {
    // A request is added only a few promises after its decision, so decisions under way are awaited first.
    await this.#backend.keeper?.drain();
    await new Promise<void>((resolve) => this.#timers.nextTurn(resolve));
    await this.requests.ended();
  }

  #chargeOf(decision: Decision) {
    if (this.#isClosed) throw closed();
    return this.#ledger.chargeOf(decision);
  }
}
