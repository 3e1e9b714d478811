// Permits that end with their process, and so need no lease. Timers are the global ones, so that fake ones work.

import { closed, type RateLimiterError } from '../common/errors';
import { inBackground } from '../common/in-background';
import { MAX_DELAY_MS } from '../common/timers';
import { globalTimeout, warnIfWorker } from '../store/memory/open';
import { Sharing, testMode } from '../store/memory/sharing';
import { Hold, heldTooLong, Permit } from './permit';
import { type PermitContext, type PermitStore, Siblings } from './store';

export class MemoryPermits implements PermitStore {
  readonly counts: string | undefined;
  readonly #context: PermitContext;
  readonly #sharing: Sharing<Siblings>;
  readonly #holds = new Set<Hold>();

  constructor(context: PermitContext) {
    const { platform, policy } = context;
    if (policy.store === 'memory') warnIfWorker(platform);
    this.#context = context;
    this.#sharing = new Sharing(platform, policy, new Siblings());
    this.counts = this.#sharing.counts;
    this.#listen();
    testMode()?.resets.add(() => this.#endAll());
  }

  readonly shareWithin = (app: object): void => {
    this.#sharing.shareWithin(app, this.#holds.size === 0);
    this.#listen();
  };

  acquire(id: string, limit: number): Permit {
    const siblings = this.#sharing.current;
    const count = siblings.countOf(id);
    if (count >= limit) return new Permit(limit, count, false);
    const { policy, onLost } = this.#context;
    const cancel = inBackground(policy.maxHoldMs, () => hold.end(heldTooLong(policy.maxHoldMs)));
    const hold = new Hold((reason) => {
      cancel();
      this.#holds.delete(hold);
      siblings.free(id);
      if (reason) onLost(id, reason);
    });
    this.#holds.add(hold);
    siblings.take(id);
    return new Permit(limit, count + 1, false, hold);
  }

  /** Every release here wakes its line, so this timer only keeps the process alive. */
  readonly sleep = (_: number, wake: () => void) => globalTimeout(MAX_DELAY_MS, wake);

  ready(): void {}

  close(): void {
    this.#endAll(closed());
  }

  gauges() {
    return { held: this.#holds.size, pending: 0, storeErrors: 0 };
  }

  #listen(): void {
    this.#sharing.current.contexts.getOrCreate(Symbol(), () => this.#context);
  }

  #endAll(reason?: RateLimiterError): void {
    // A copy, since a waiter may get a new permit meanwhile.
    for (const hold of [...this.#holds]) hold.end(reason);
  }
}
