// The start in an outage of a rule that has one count and no hits, such as the bucket.
//
// Redis's last count is kept in a table of its own, where the rule goes on refilling it. An id's first
// degraded decision moves that count to the fallback's table.

import { shareOf } from '../../common/share';
import { chargeOf } from '../../model/decision';
import { BLOCKED_MS, COUNT, USAGES } from '../../model/numbers';
import { isBudget, type Policy } from '../../model/policy';
import type { Basics, Control, Correction, DecisionRequest } from '../../model/request';
import { ANY_GENERATION, BLOCK, OVERDRAW, PEEK, RESET } from '../../model/request';
import type { Platform } from '../../platform/platform';
import type { Decision } from '../../public';
import { MemoryTable } from '../memory/table';
import { isWorthRemembering, type OutageStart } from './start';

export class ResumingStart implements OutageStart {
  readonly #table: MemoryTable;
  readonly #lastKnown: MemoryTable;

  constructor(platform: Platform, policy: Policy, table: MemoryTable) {
    this.#table = table;
    this.#lastKnown = new MemoryTable(
      platform,
      { ...policy, clock: platform.timers.now },
      { warnsOfEviction: false },
    );
  }

  get isEmpty(): boolean {
    return this.#lastKnown.keys === 0;
  }

  noteDecision(id: string, request: DecisionRequest, decision: Decision): boolean {
    // A known id stays known, or a call with a higher limit would wipe out what a lower one denies.
    const wasKnown = !this.isEmpty && this.#take(id, request).count > 0;
    if (!wasKnown && decision.allowed && !isWorthRemembering(decision) && !isBudget(request.policy))
      return false;
    add(this.#lastKnown, id, request, decision.count, chargeOf(decision).blockedMs);
    return true;
  }

  noteCorrection(id: string, request: Correction, units: number): void {
    const hasMoved = this.#table.keys > 0 && read(this.#lastKnown, id, request).count === 0;
    // The hit's own name is Redis's, and means nothing here.
    const anyHit = { generation: ANY_GENERATION, hitTime: Number.MAX_SAFE_INTEGER };
    (hasMoved ? this.#table : this.#lastKnown).apply(id, { ...request, ...anyHit, cost: Math.abs(units) });
  }

  noteControl(id: string, request: Control): void {
    if (!this.isEmpty && request.operation !== BLOCK) this.#lastKnown.apply(id, request);
  }

  decide(id: string, request: DecisionRequest, isRationed: boolean): Float64Array {
    const { rule, outageShare = 1 } = request.policy;
    const [limit] = request.limits;
    const ownLimit = shareOf(limit, outageShare);
    const parameters = rule.shareOfParameters?.(request.parameters, outageShare) ?? request.parameters;
    const own = {
      ...request,
      parameters,
      limits: [Math.max(ownLimit, isRationed ? Math.min(limit, request.cost) : 0)],
    };
    const { count, blockedMs } = this.#take(id, request);
    // This process has its share of what was left, or of the debt.
    const ownCount = ownLimit + Math.sign(count - limit) * shareOf(Math.abs(count - limit), outageShare);
    add(this.#table, id, own, ownCount - read(this.#table, id, own).count, blockedMs);
    return this.#table.answer(id, own);
  }

  #take(id: string, request: DecisionRequest) {
    const known = read(this.#lastKnown, id, request);
    if (known.count + known.blockedMs > 0) this.#lastKnown.apply(id, { ...request, operation: RESET });
    return known;
  }
}

function read(table: MemoryTable, id: string, request: Basics) {
  const answer = table.answer(id, {
    ...request,
    operation: PEEK,
    blockMs: 0,
    isWaiting: false,
    isOffline: true,
  });
  return { count: answer[USAGES + COUNT], blockedMs: answer[BLOCKED_MS] };
}

function add(table: MemoryTable, id: string, request: DecisionRequest, cost: number, blockMs: number): void {
  if (cost > 0)
    table.apply(id, { ...request, operation: OVERDRAW, cost, generation: ANY_GENERATION, hitTime: 0 });
  if (blockMs > 0) table.apply(id, { ...request, operation: BLOCK, blockMs });
}
