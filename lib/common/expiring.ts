import { RecentMap } from './recent';
import type { Timers } from './timers';

const SWEEP_PAUSE_MS = 1000;

/** A bounded map by id. A value expires at its `until`, by the timers' clock, and a timer then deletes it. */
export class ExpiringMap<Value extends { readonly until: number }> {
  readonly #values: RecentMap<Value>;
  readonly #timers: Timers;
  /** Most calls find the map empty, and this flag saves them from hashing the id. */
  #mayHaveValues = false;

  constructor(capacity: number, timers: Timers) {
    this.#values = new RecentMap(capacity);
    this.#timers = timers;
  }

  get isEmpty(): boolean {
    return !this.#mayHaveValues;
  }

  get(id: string, now?: number): Value | undefined {
    const value = this.#mayHaveValues ? this.#values.get(id) : undefined;
    return value && (now ?? this.#timers.now()) < value.until ? value : undefined;
  }

  set(id: string, value: Value): void {
    this.#values.set(id, value);
    if (!this.#mayHaveValues) this.#sweepLater();
  }

  delete(id: string): void {
    if (this.#mayHaveValues) this.#values.delete(id);
  }

  #sweepLater(): void {
    this.#mayHaveValues = true;
    this.#timers.unrefTimeout(SWEEP_PAUSE_MS, () => {
      const now = this.#timers.now();
      this.#values.deleteWhere(({ until }) => until <= now);
      this.#mayHaveValues = false;
      if (!this.#values.isEmpty) this.#sweepLater();
    });
  }
}
