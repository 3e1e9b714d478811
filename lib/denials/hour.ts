// One process's denials of the last hour, which is the current slice of time and the eleven before it.

import type { DeniedId } from '../public';
import { Summary } from './summary';

export const SLICE_MS = 300_000;
export const SLICES = 12;

export const sliceAt = (ms: number) => Math.floor(ms / SLICE_MS);

export class LastHour {
  readonly #clock: () => number;
  readonly #slices = new Map<number, Summary>();

  constructor(clock: () => number) {
    this.#clock = clock;
  }

  add(id: string): void {
    const slice = sliceAt(this.#clock());
    let summary = this.#slices.get(slice);
    if (!summary) {
      this.#dropOtherHours(slice);
      summary = new Summary();
      this.#slices.set(slice, summary);
    }
    summary.add(id);
  }

  list(): DeniedId[] {
    this.#dropOtherHours(sliceAt(this.#clock()));
    return [...this.#slices.values()].flatMap((summary) => summary.list());
  }

  clear(): void {
    this.#slices.clear();
  }

  #dropOtherHours(current: number): void {
    for (const slice of this.#slices.keys()) {
      if (!(Math.abs(current - slice) < SLICES)) this.#slices.delete(slice);
    }
  }
}
