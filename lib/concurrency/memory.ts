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

  acquire(id: string, limit: number, ticket?: number): Permit {
    const siblings = this.#sharing.current;
    const [count, place] = [siblings.countOf(id), siblings.places.get(id)];
    const isInTurn = ticket !== undefined && ticket <= (place?.ticket ?? ticket);
    // Those behind the place leave a permit for its holder.
    if (count >= (place && !isInTurn ? Math.min(limit, place.limit - 1) : limit)) {
      if (isInTurn) siblings.places.set(id, { ticket, limit });
      return Permit.denial(limit, count, siblings.nextTicket++);
    }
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
    if (isInTurn && siblings.places.delete(id)) void Promise.resolve().then(() => siblings.wake(id));
    return new Permit(limit, count + 1, false, hold);
  }

  leavePlace(id: string, ticket: number): void {
    const siblings = this.#sharing.current;
    if (siblings.places.get(id)?.ticket !== ticket) return;
    siblings.places.delete(id);
    siblings.wake(id);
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
