import { ExpiringMap } from '../../common/expiring';
import type { Timers } from '../../common/timers';
import type { LastKnownUsage } from './last-known-usage';

const CAPACITY = 12_500;

/** Each id's last known usage. Denied ids have room of their own, so that a crowd of others cannot push them out. */
export class KnownIds {
  readonly #denied: ExpiringMap<LastKnownUsage>;
  readonly #others: ExpiringMap<LastKnownUsage>;

  constructor(timers: Timers) {
    this.#denied = new ExpiringMap(CAPACITY, timers);
    this.#others = new ExpiringMap(2 * CAPACITY, timers);
  }

  get isEmpty(): boolean {
    return this.#denied.isEmpty && this.#others.isEmpty;
  }

  get(id: string, now?: number): LastKnownUsage | undefined {
    return this.#denied.get(id, now) ?? this.#others.get(id, now);
  }

  set(id: string, usage: LastKnownUsage): void {
    (usage.wasDenied ? this.#others : this.#denied).delete(id);
    (usage.wasDenied ? this.#denied : this.#others).set(id, usage);
  }

  delete(id: string): void {
    this.#denied.delete(id);
    this.#others.delete(id);
  }
}
