import { Chore } from './chore';
import { RecentMap } from './recent';
import type { Timers } from './timers';

const SWEEP_PAUSE_MS = 1000;

/** A bounded map by id. A value expires at its `until`, by the timers' clock, and a timer then deletes it. */
export class ExpiringMap<Value extends { readonly until: number }> {
  readonly #values: RecentMap<Value>;
  readonly #timers: Timers;
  /** It is active while the map may have values. Most calls find it idle, and need not hash the id. */
  readonly #sweep: Chore;

  constructor(capacity: number, timers: Timers) {
    this.#values = new RecentMap(capacity);
    this.#timers = timers;
    this.#sweep = new Chore(timers, SWEEP_PAUSE_MS, () => {
      const now = timers.now();
      this.#values.deleteWhere(({ until }) => until <= now);
      return !this.#values.isEmpty;
    });
  }

  get isEmpty(): boolean {
    return !this.#sweep.isActive;
  }

  get(id: string, now?: number): Value | undefined {
    const value = this.#sweep.isActive ? this.#values.get(id) : undefined;
    return value && (now ?? this.#timers.now()) < value.until ? value : undefined;
  }

  set(id: string, value: Value): void {
    this.#values.set(id, value);
    this.#sweep.schedule();
  }

  delete(id: string): void {
    if (this.#sweep.isActive) this.#values.delete(id);
  }
}
