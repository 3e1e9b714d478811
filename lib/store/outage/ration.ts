// How fast one process may spend a budget while Redis is away, since it cannot see what the others spend.

import { shareOf } from '../../common/share';
import { ALLOWED, COUNT, DENIED, LIMIT, RESET_MS, usageAt, VERDICT, WAIT_MS } from '../../model/numbers';
import { BUDGET_MS, type Policy } from '../../model/policy';
import { charges, type DecisionRequest, PEEK } from '../../model/request';
import type { Platform } from '../../platform/platform';
import { Tally } from './tally';

const HOUR_MS = 3_600_000;
const DEFAULT_SHARE = 0.1;

/** Its units are those that each id was given in the last hour. */
export class Ration extends Tally {
  constructor(platform: Platform, policy: Policy) {
    super(platform, policy, HOUR_MS);
  }

  /** Gives `decide`'s answer, narrowed to what the ration allows. */
  narrow(
    id: string,
    request: DecisionRequest,
    credits: number,
    decide: (request: DecisionRequest) => Float64Array,
  ): Float64Array {
    const { policy, limits, parameters, cost } = request;
    const budgets = [...policy.windows.keys()].filter((index) => policy.windows[index].ms >= BUDGET_MS);
    const sustained = policy.rule.sustainedLimit?.(parameters) ?? Number.POSITIVE_INFINITY;
    const budget = Math.min(...budgets.map((index) => limits[index]), sustained) + credits;
    // A call that costs more than the share has the hour to itself.
    const limit = Math.max(cost, shareOf(budget, policy.outageShare ?? DEFAULT_SHARE));
    const { count, resetMs, waitMs } = this.read(id, cost, limit);

    const answer = decide(waitMs > 0 ? { ...request, operation: PEEK } : request);
    if (waitMs > 0 && answer[VERDICT] === ALLOWED) answer[VERDICT] = DENIED;
    answer[WAIT_MS] = Math.max(answer[WAIT_MS], waitMs);
    const spent = count + (answer[VERDICT] === ALLOWED && charges(request) ? cost : 0);
    for (const usage of budgets.map(usageAt)) {
      const narrowed = answer[usage + COUNT] + Math.max(0, limit - spent);
      if (narrowed >= answer[usage + LIMIT]) continue;
      answer[usage + LIMIT] = narrowed;
      // More comes with the ration, and not at the end of a month.
      if (spent > 0) answer[usage + RESET_MS] = count > 0 ? resetMs : HOUR_MS;
    }
    return answer;
  }
}
