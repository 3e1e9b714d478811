// The start in an outage of a quota.
//
// Redis's last answer for each id is kept in a table of its own, where its period ends as it does in Redis. An
// id's first degraded decision copies it to the fallback's table.

import { shareOf } from '../../common/share';
import type { Standing } from '../../model/calendar';
import { chargeOf, standingOf } from '../../model/decision';
import { BLOCKED_MS } from '../../model/numbers';
import type { Policy } from '../../model/policy';
import type { Adjustment, Basics, Control, Correction, DecisionRequest } from '../../model/request';
import { ANY_GENERATION, BLOCK, PEEK, RESTORE } from '../../model/request';
import type { Platform } from '../../platform/platform';
import type { Decision } from '../../public';
import { MemoryTable } from '../memory/table';
import type { OutageStart } from './start';

export class CopyingStart implements OutageStart {
  readonly #table: MemoryTable;
  readonly #lastKnown: MemoryTable;
  /** How far Redis's clock is ahead of the tables', which may be days. */
  #redisLeadMs = 0;

  constructor(platform: Platform, policy: Policy, table: MemoryTable) {
    this.#table = table;
    this.#lastKnown = new MemoryTable(platform, policy, { warnsOfEviction: false });
  }

  get isEmpty(): boolean {
    return this.#lastKnown.keys === 0;
  }

  noteDecision(id: string, request: DecisionRequest, decision: Decision): boolean {
    const { standing, blockedMs } = chargeOf(decision);
    if (!standing) return false;
    const now = this.#lastKnown.clock.now();
    this.#redisLeadMs = standing.now - now;
    this.#lastKnown.apply(id, restoring(request, standing, blockedMs, this.#redisLeadMs), now);
    return true;
  }

  noteCorrection(id: string, request: Correction, units: number): void {
    const hitTime = request.hitTime - this.#redisLeadMs;
    this.#applyToBoth(id, { ...request, generation: ANY_GENERATION, hitTime, cost: Math.abs(units) });
  }

  noteAdjustment(id: string, request: Adjustment): void {
    this.#applyToBoth(id, request);
  }

  creditsOf(id: string, request: DecisionRequest): number {
    return read(this.#lastKnown, id, request).standing.credits;
  }

  noteControl(id: string, request: Control): void {
    if (!this.isEmpty && request.operation !== BLOCK) this.#lastKnown.apply(id, request);
  }

  decide(id: string, request: DecisionRequest, isRationed: boolean): Float64Array {
    const { outageShare } = request.policy;
    const [known, held] = [read(this.#lastKnown, id, request), read(this.#table, id, request)];
    const { count } = known.standing.current;
    if (!hasCopy(held.standing) || count > held.standing.current.count) {
      const standing = { ...known.standing, credits: shareOf(known.standing.credits, outageShare) };
      this.#table.apply(id, restoring(request, standing, Math.max(known.blockedMs, held.blockedMs), 0));
    } else if (known.blockedMs > held.blockedMs) {
      this.#table.apply(id, { ...request, operation: BLOCK, blockMs: known.blockedMs });
    }
    // This process has its share of what was left.
    const [limit] = request.limits;
    const left = Math.max(0, limit - count);
    const own = Math.max(shareOf(left, outageShare), isRationed ? Math.min(left, request.cost) : 0);
    const limits = [limit - left + own];
    return this.#table.answer(id, { ...request, limits, parameters: limits });
  }

  #applyToBoth(id: string, request: Correction | Adjustment): void {
    const isCopied = this.#table.keys > 0 && hasCopy(read(this.#table, id, request).standing);
    this.#lastKnown.apply(id, request);
    if (isCopied) this.#table.apply(id, request);
  }
}

const hasCopy = ({ isOpen, previous }: Standing) => isOpen || previous !== undefined;

function restoring(
  request: Basics,
  { current, credits }: Standing,
  blockMs: number,
  leadMs: number,
): Adjustment {
  const { policy, limits } = request;
  const { count, paid, start, end, nextEnd } = current;
  const parameters = [limits[0], start - leadMs, end - leadMs, nextEnd - leadMs, credits, paid];
  return { policy, operation: RESTORE, cost: count, blockMs, limits, parameters };
}

function read(table: MemoryTable, id: string, basics: Basics) {
  const peek: DecisionRequest = { ...basics, operation: PEEK, blockMs: 0, isWaiting: false, isOffline: true };
  const answer = table.answer(id, peek);
  return { standing: standingOf(peek, answer, 0) as Standing, blockedMs: answer[BLOCKED_MS] };
}
