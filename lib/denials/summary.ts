// The most denied ids of a stream, in bounded memory: a Misra-Gries summary. `lua/denials.lua` has the same rule.
//
// Thinning takes the same weight off more than KEPT ids, so after N denials an id has lost at most N / KEPT,
// even across merges. Thinning leaves `denials` alone, so that count is exact for an id that was never dropped.

import { detached } from '../common/recent';
import type { DeniedId } from '../public';

const KEPT = 500;
export const MAX_IDS = 2 * KEPT;

export class Summary {
  readonly entries = new Map<string, { weight: number; denials: number }>();

  add(id: string, weight = 1, denials = 1): void {
    const entry = this.entries.get(id);
    if (entry) {
      entry.weight += weight;
      entry.denials += denials;
    } else if (this.entries.set(detached(id), { weight, denials }).size > MAX_IDS) {
      this.#thin();
    }
  }

  merge(other: Summary): void {
    for (const [id, { weight, denials }] of other.entries) this.add(id, weight, denials);
  }

  list(): DeniedId[] {
    return Array.from(this.entries, ([id, { denials }]) => ({ id, denials }));
  }

  #thin(): void {
    const weights = Float64Array.from(this.entries.values(), ({ weight }) => weight).sort();
    const cut = weights[weights.length - KEPT - 1];
    for (const [id, entry] of this.entries) {
      entry.weight -= cut;
      if (entry.weight <= 0) this.entries.delete(id);
    }
  }
}

/** Adds up each id's denials, and puts the most denied id first. */
export function ranked(parts: readonly DeniedId[]): DeniedId[] {
  const totals = new Map<string, number>();
  for (const { id, denials } of parts) totals.set(id, (totals.get(id) ?? 0) + denials);
  return Array.from(totals, ([id, denials]) => ({ id, denials })).sort(
    (a, b) => b.denials - a.denials || (a.id < b.id ? -1 : 1),
  );
}
