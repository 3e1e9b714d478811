import { RecentMap } from './recent';
import type { Timers } from './timers';

const SWEEP_PAUSE_MS = 1000;

/** A bounded map of ids whose values go at their `until`, by the timers' clock, even if nobody asks again. */
export class ExpiringMap<Value extends { readonly until: number }> {
  readonly #values: RecentMap<Value>;
  readonly #timers: Timers;
  /** Spares the usual call, which finds the map empty, from hashing its id. */
  #isInUse = false;

  constructor(capacity: number, timers: Timers) {
    this.#values = new RecentMap(capacity);
    this.#timers = timers;
  }

  get isEmpty(): boolean {
    return !this.#isInUse;
  }

  get(id: string, now?: number): Value | undefined {
    const value = this.#isInUse ? this.#values.get(id) : undefined;
    return value && (now ?? this.#timers.now()) < value.until ? value : undefined;
  }

  set(id: string, value: Value): void {
    this.#values.set(id, value);
    if (!this.#isInUse) this.#sweepLater();
  }

  delete(id: string): void {
    if (this.#isInUse) this.#values.delete(id);
  }

  #sweepLater(): void {
    this.#isInUse = true;
    this.#timers.unrefTimeout(SWEEP_PAUSE_MS, () => {
      const now = this.#timers.now();
      this.#values.deleteWhere(({ until }) => until <= now);
      this.#isInUse = false;
      if (!this.#values.isEmpty) this.#sweepLater();
    });
  }
}
