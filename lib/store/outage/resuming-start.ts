// The start in an outage of a rule that has one count and no hits, such as the bucket.
//
// Redis's last count is kept in a table of its own, where the rule goes on refilling it. An id's first
// degraded decision moves that count to the fallback's table.

import { shareOf } from '../../common/share';
import { chargeOf } from '../../model/decision';
import { BLOCKED_MS, COUNT, USAGES } from '../../model/numbers';
import { isBudget, type Policy } from '../../model/policy';
import type { Basics, Control, Correction, DecisionRequest } from '../../model/request';
import { ANY_GENERATION, BLOCK, OVERDRAW, PEEK, REFUND, RESET, UNBLOCK } from '../../model/request';
import type { Platform } from '../../platform/platform';
import type { Decision } from '../../public';
import { MemoryTable } from '../memory/table';
import { isWorthRemembering, type OutageStart } from './start';

/** A hit's own name is Redis's, and means nothing here. */
const ANY_HIT = { generation: ANY_GENERATION, hitTime: Number.MAX_SAFE_INTEGER };
const UNKNOWN = { count: 0, blockedMs: 0 };

export class ResumingStart implements OutageStart {
  readonly #table: MemoryTable;
  readonly #lastKnown: MemoryTable;
  /** A peek is answered from a copy in here, since moving a count would give it the peek's terms. */
  readonly #scratch: MemoryTable;

  constructor(platform: Platform, policy: Policy, table: MemoryTable) {
    this.#table = table;
    this.#scratch = new MemoryTable(platform, policy);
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
    const known = this.isEmpty ? UNKNOWN : read(this.#lastKnown, id, request);
    // A known id stays known, or a call with a higher limit would wipe out what a lower one denies.
    if (known.count === 0 && decision.allowed && !isWorthRemembering(decision) && !isBudget(request.policy)) {
      this.#forget(id, request, known);
      return false;
    }
    // The count keeps its rate, unless this call has set another in Redis.
    const keepsRate = known.count > 0 && (request.operation === PEEK || request.cost === 0);
    const { blockedMs } = chargeOf(decision);
    if (!keepsRate) this.#forget(id, request, known);
    else if (blockedMs === 0) this.#lastKnown.apply(id, { ...request, operation: UNBLOCK });
    const change = decision.count - (keepsRate ? known.count : 0);
    if (change < 0) this.#lastKnown.apply(id, { ...request, ...ANY_HIT, operation: REFUND, cost: -change });
    add(this.#lastKnown, id, request, change, blockedMs);
    return true;
  }

  noteCorrection(id: string, request: Correction, units: number): void {
    const hasMoved = this.#table.keys > 0 && read(this.#lastKnown, id, request).count === 0;
    (hasMoved ? this.#table : this.#lastKnown).apply(id, { ...request, ...ANY_HIT, cost: Math.abs(units) });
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
    const [known, held] = [read(this.#lastKnown, id, request), read(this.#table, id, own)];
    // This process has its share of what was left, or of the debt.
    const ownCount =
      ownLimit + Math.sign(known.count - limit) * shareOf(Math.abs(known.count - limit), outageShare);
    if (request.operation === PEEK && known.count + known.blockedMs > 0) {
      this.#scratch.clear();
      add(this.#scratch, id, own, Math.max(ownCount, held.count), Math.max(known.blockedMs, held.blockedMs));
      return this.#scratch.answer(id, own);
    }
    this.#forget(id, request, known);
    add(this.#table, id, own, ownCount - held.count, known.blockedMs);
    return this.#table.answer(id, own);
  }

  #forget(id: string, request: DecisionRequest, known: typeof UNKNOWN): void {
    if (known.count + known.blockedMs > 0) this.#lastKnown.apply(id, { ...request, operation: RESET });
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
