// How fast one process may spend a budget while Redis is away, since it cannot see what the others spend.

import { shareOf } from '../../common/share';
import { ALLOWED, COUNT, DENIED, LIMIT, usageAt, VERDICT, WAIT_MS } from '../../model/numbers';
import { BUDGET_MS, type Policy } from '../../model/policy';
import { type Correction, charges, type DecisionRequest, OVERDRAW } from '../../model/request';
import type { Platform } from '../../platform/platform';
import { Tally } from './tally';

const HOUR_MS = 3_600_000;
const DEFAULT_SHARE = 0.1;

export interface Allowance {
  /** The units that are left of this hour's ration. */
  readonly left: number;
  /** Until the call fits. */
  readonly waitMs: number;
}

/** Narrows the fallback's answer to what the ration allows. */
export function applyAllowance(
  answer: Float64Array,
  request: DecisionRequest,
  { left, waitMs }: Allowance,
): void {
  const charged = answer[VERDICT] === ALLOWED && charges(request) ? request.cost : 0;
  if (waitMs > 0 && answer[VERDICT] === ALLOWED) answer[VERDICT] = DENIED;
  answer[WAIT_MS] = Math.max(answer[WAIT_MS], waitMs);
  for (const [index, { ms }] of request.policy.windows.entries()) {
    const usage = usageAt(index);
    if (ms >= BUDGET_MS)
      answer[usage + LIMIT] = Math.min(answer[usage + LIMIT], answer[usage + COUNT] - charged + left);
  }
}

export class Ration {
  readonly #spent: Tally;

  constructor(platform: Platform, policy: Policy) {
    this.#spent = new Tally(platform, policy, HOUR_MS);
  }

  get isEmpty(): boolean {
    return this.#spent.isEmpty;
  }

  allowance(id: string, { policy, limits, parameters, cost }: DecisionRequest): Allowance {
    const budgets = limits.filter((_, index) => policy.windows[index].ms >= BUDGET_MS);
    const budget = Math.min(...budgets, policy.rule.sustainedLimit?.(parameters) ?? Number.POSITIVE_INFINITY);
    // A call that costs more than the share has the hour to itself.
    const limit = Math.max(cost, shareOf(budget, policy.outageShare ?? DEFAULT_SHARE));
    const { count, waitMs } = this.#spent.read(id, cost, limit);
    return { left: Math.max(0, limit - count), waitMs };
  }

  /** Returns the time by which `change` finds the units. */
  spend(id: string, cost: number): number {
    return this.#spent.add(id, cost);
  }

  change(id: string, { operation, cost }: Correction, spentAt: number): void {
    if (operation === OVERDRAW) this.#spent.add(id, cost);
    else this.#spent.takeBack(id, cost, spentAt);
  }

  reset(id: string): void {
    this.#spent.reset(id);
  }
}
