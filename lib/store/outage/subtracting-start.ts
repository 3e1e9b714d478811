// The start in an outage of a rule whose hits expire.
//
// The fallback's table holds only what this process admitted. What Redis last showed is kept apart and
// taken off the limit, so that a newer answer replaces it and nothing is counted twice.

import { shareOf } from '../../common/share';
import type { Timers } from '../../common/timers';
import {
  ALLOWED,
  BLOCKED,
  BLOCKED_MS,
  COUNT,
  DECIDING,
  LIMIT,
  NO_WINDOW,
  RESET_MS,
  usageAt,
  VERDICT,
  WAIT_MS,
} from '../../model/numbers';
import { isBudget, type Policy } from '../../model/policy';
import type { Control, Correction, DecisionRequest } from '../../model/request';
import { PEEK, RESET, UNBLOCK } from '../../model/request';
import type { Platform } from '../../platform/platform';
import type { Decision } from '../../public';
import type { MemoryTable } from '../memory/table';
import { KnownIds } from './known-ids';
import { LastCounts } from './last-counts';
import { stepsAfter, unitsAt, usageOf, withChange } from './last-known-usage';
import { isWorthRemembering, type OutageStart } from './start';

export class SubtractingStart implements OutageStart {
  readonly #table: MemoryTable;
  readonly #timers: Timers;
  readonly #knownIds: KnownIds;
  /** Only a budget remembers every id. */
  readonly #lastCounts: LastCounts | undefined;

  constructor(platform: Platform, policy: Policy, table: MemoryTable) {
    this.#table = table;
    this.#timers = platform.timers;
    this.#knownIds = new KnownIds(platform.timers);
    if (isBudget(policy)) this.#lastCounts = new LastCounts(platform);
  }

  get isEmpty(): boolean {
    return this.#knownIds.isEmpty && this.#lastCounts?.isEmpty !== false;
  }

  noteDecision(id: string, request: DecisionRequest, decision: Decision): boolean {
    this.#lastCounts?.note(id, request.policy, decision);
    // A known id stays known, or a call with a higher limit would wipe out what a lower one denies.
    const isKept =
      isWorthRemembering(decision) ||
      (decision.count > 0 && (!decision.allowed || this.#knownIds.get(id) !== undefined));
    if (isKept) this.#knownIds.set(id, usageOf(request, decision, this.#timers.now()));
    else this.#knownIds.delete(id);
    return isKept || this.#lastCounts !== undefined;
  }

  noteCorrection(id: string, { policy }: Correction, units: number): void {
    const known = this.#knownIds.get(id);
    if (known) this.#knownIds.set(id, withChange(known, units));
    this.#lastCounts?.noteChange(id, policy, units);
  }

  noteControl(id: string, { operation }: Control): void {
    const known = this.#knownIds.get(id);
    if (operation === UNBLOCK && known) this.#knownIds.set(id, { ...known, blockedUntil: 0 });
    if (operation !== RESET) return;
    this.#knownIds.delete(id);
    this.#lastCounts?.delete(id);
  }

  decide(id: string, request: DecisionRequest, isRationed: boolean): Float64Array {
    const { windows, outageShare } = request.policy;
    const now = this.#timers.now();
    const known = this.#knownIds.get(id, now) ?? this.#lastCounts?.usage(id, now);
    if (!known && outageShare === undefined) return this.#table.answer(id, request);
    const ask = (operation: DecisionRequest['operation'], time: number) => {
      const limits = request.limits.map((limit, index) => {
        const left = Math.max(0, limit - (known ? unitsAt(known, windows[index].ms, time) : 0));
        return Math.max(shareOf(left, outageShare), isRationed ? Math.min(left, request.cost) : 0);
      });
      return this.#table.answer(id, { ...request, operation, limits });
    };
    if (!known) return ask(request.operation, now);

    const blockedMs = Math.ceil(Math.max(0, known.blockedUntil - now));
    const answer = ask(blockedMs > 0 ? PEEK : request.operation, now);
    if (blockedMs > 0) {
      [answer[VERDICT], answer[DECIDING]] = [BLOCKED, NO_WINDOW];
      answer[BLOCKED_MS] = Math.max(blockedMs, answer[BLOCKED_MS]);
    }
    const steps = stepsAfter(known, now);
    // The call may fit sooner, when some of what Redis showed has expired.
    for (const time of answer[VERDICT] === ALLOWED ? [] : steps) {
      const waitMs = Math.max(Math.ceil(time - now), ask(PEEK, time)[WAIT_MS]);
      answer[WAIT_MS] = Math.min(answer[WAIT_MS], waitMs);
    }

    for (const [index, { ms }] of windows.entries()) {
      const [usage, spent] = [usageAt(index), unitsAt(known, ms, now)];
      if (spent === 0) continue;
      const falls = steps.filter((time) => unitsAt(known, ms, time) < spent);
      answer[usage + LIMIT] = Math.min(request.limits[index], answer[usage + LIMIT] + spent);
      answer[usage + COUNT] += spent;
      answer[usage + RESET_MS] = Math.ceil(Math.min(...falls) - now);
    }
    return answer;
  }
}
