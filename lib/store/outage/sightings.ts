import { ExpiringMap } from '../../common/expiring';
import type { Timers } from '../../common/timers';
import type { Sighting } from './last-known-usage';

const CAPACITY = 12_500;

/** Each id's last sighting. Denied ids have room of their own, so that a crowd of others cannot push them out. */
export class Sightings {
  readonly #denied: ExpiringMap<Sighting>;
  readonly #others: ExpiringMap<Sighting>;

  constructor(timers: Timers) {
    this.#denied = new ExpiringMap(CAPACITY, timers);
    this.#others = new ExpiringMap(2 * CAPACITY, timers);
  }

  get isEmpty(): boolean {
    return this.#denied.isEmpty && this.#others.isEmpty;
  }

  get(id: string, now?: number): Sighting | undefined {
    return this.#denied.get(id, now) ?? this.#others.get(id, now);
  }

  set(id: string, sighting: Sighting): void {
    (sighting.wasDenied ? this.#others : this.#denied).delete(id);
    (sighting.wasDenied ? this.#denied : this.#others).set(id, sighting);
  }

  delete(id: string): void {
    this.#denied.delete(id);
    this.#others.delete(id);
  }
}
