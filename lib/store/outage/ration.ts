// How fast one process may spend a budget while Redis is away, since it cannot see what the others spend.

import { shareOf } from '../../common/share';
import { BUDGET_MS, type Policy } from '../../model/policy';
import { OVERDRAW, type Request } from '../../model/request';
import type { Platform } from '../../platform/platform';
import { Tally } from './tally';

const HOUR_MS = 3_600_000;
const DEFAULT_SHARE = 0.1;

export interface Allowance {
  /** The units left of this hour's. */
  readonly left: number;
  /** Until the call fits. */
  readonly waitMs: number;
}

export class Ration {
  readonly #spent: Tally;

  constructor(platform: Platform, policy: Policy) {
    this.#spent = new Tally(platform, policy, HOUR_MS);
  }

  get isEmpty(): boolean {
    return this.#spent.isEmpty;
  }

  allowance(id: string, { policy, limits, cost }: Request): Allowance {
    const budget = Math.min(...limits.filter((_, index) => policy.windows[index].ms >= BUDGET_MS));
    // A call that costs more than the share has the hour to itself.
    const limit = Math.max(cost, shareOf(budget, policy.outageShare ?? DEFAULT_SHARE));
    const { count, waitMs } = this.#spent.read(id, cost, limit);
    return { left: Math.max(0, limit - count), waitMs };
  }

  /** Returns the time by which `change` finds the units. */
  spend(id: string, cost: number): number {
    return this.#spent.add(id, cost);
  }

  change(id: string, { operation, cost }: Request, spentAt: number): void {
    if (operation === OVERDRAW) this.#spent.add(id, cost);
    else this.#spent.takeBack(id, cost, spentAt);
  }

  reset(id: string): void {
    this.#spent.reset(id);
  }
}
