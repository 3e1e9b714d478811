// The count that Redis last gave for every id of a budget. A `LastKnownUsage` says more, but is too large to keep for all.

import type { Policy } from '../../model/policy';
import { OVERDRAW } from '../../model/request';
import type { Platform } from '../../platform/platform';
import type { Decision } from '../../public';
import { type LastKnownUsage, usageOfCounts } from './last-known-usage';
import { Tally } from './tally';

export class LastCounts {
  readonly #platform: Platform;
  /** By the window's length. An id's count is one hit, at the time when Redis last gave it. */
  readonly #tallies = new Map<number, Tally>();

  constructor(platform: Platform) {
    this.#platform = platform;
  }

  get isEmpty(): boolean {
    return [...this.#tallies.values()].every(({ isEmpty }) => isEmpty);
  }

  note(id: string, policy: Policy, { windows }: Decision): void {
    for (const [index, { ms }] of policy.windows.entries())
      replace(this.#tally(policy, ms), id, windows[index].count);
  }

  /** Takes note of an overdraft, or with negative units of a refund. */
  noteChange(id: string, policy: Policy, units: number): void {
    for (const { ms } of policy.windows) {
      const tally = this.#tally(policy, ms);
      replace(tally, id, Math.max(0, tally.read(id).count + units));
    }
  }

  usage(id: string, now: number): LastKnownUsage {
    const counts = Array.from(this.#tallies, ([ms, tally]) => ({ ms, ...tally.read(id) }));
    return usageOfCounts(counts, now);
  }

  delete(id: string): void {
    for (const tally of this.#tallies.values()) tally.reset(id);
  }

  #tally(policy: Policy, ms: number): Tally {
    const known = this.#tallies.get(ms);
    if (known) return known;
    const tally = new Tally(this.#platform, { ...policy, clock: this.#platform.timers.now }, ms);
    this.#tallies.set(ms, tally);
    return tally;
  }
}

function replace(tally: Tally, id: string, count: number): void {
  tally.reset(id);
  tally.change(id, OVERDRAW, count);
}
