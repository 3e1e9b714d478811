// The counts of `onStoreError: 'memory'`, one set for all of a process's limiters that share theirs in Redis.
//
// The table holds only what was admitted here. What Redis last showed is kept apart and taken off the
// limit, so that a newer answer replaces it and nothing is counted twice.

import { shareOf } from '../../common/share';
import type { Timers } from '../../common/timers';
import { identityOf, WeakValues } from '../../common/weak';
import { ANSWER } from '../../engine/engine';
import { ALLOWED, ANSWER_WINDOWS, BLOCKED, chargeOf, DENIED, readDecision } from '../../model/decision';
import { BUDGET_MS, isBudget, type Policy } from '../../model/policy';
import { BLOCK, OVERDRAW, PEEK, RESET, type Request, UNBLOCK } from '../../model/request';
import type { Platform } from '../../platform/platform';
import type { Decision, WindowUsage } from '../../public';
import { MemoryTable } from '../memory/table';
import type { Backlog } from './backlog';
import { LastCounts } from './last-counts';
import { type Sighting, sightingOf, stepsAfter, unitsAt, withChange } from './last-known-usage';
import { type Allowance, Ration } from './ration';
import { Sightings } from './sightings';

export const OUTAGE_RETRY_MS = 1000;
const KEEP_MS = 10_000;

const shared = new WeakValues<string, Fallback>();

const isHalfFull = ({ count, limit }: WindowUsage) => count > 0 && 2 * count >= limit;

export class Fallback {
  readonly table: MemoryTable;
  /** By the way to Redis, since another limiter's may be closed, or belong to another request. */
  readonly backlogs = new WeakValues<string, Backlog>();
  /** Whether the present outage has had its warning. */
  hasWarned = false;
  readonly #timers: Timers;
  readonly #sightings: Sightings;
  /** Only a budget has these two. */
  readonly #lastCounts: LastCounts | undefined;
  readonly #ration: Ration | undefined;
  #isKept = false;
  #wasUsed = false;

  private constructor(platform: Platform, policy: Policy) {
    this.table = new MemoryTable(platform, policy);
    this.#timers = platform.timers;
    this.#sightings = new Sightings(platform.timers);
    if (!isBudget(policy)) return;
    this.#lastCounts = new LastCounts(platform);
    this.#ration = new Ration(platform, policy);
  }

  /** A `clock` of the user's makes another time, and so other counts. */
  static of(counts: string, platform: Platform, policy: Policy): Fallback {
    return shared.obtain(
      `${policy.clock && identityOf(policy.clock)} ${counts}`,
      () => new Fallback(platform, policy),
    );
  }

  /** Makes it outlive its limiters for as long as it knows anything, since an app may make one per request. */
  keep(): void {
    this.#wasUsed = true;
    if (this.#isKept) return;
    [this.#isKept, this.#wasUsed] = [true, false];
    this.#timers.unrefTimeout(KEEP_MS, () => {
      this.#isKept = false;
      const knowsIds = [this.#sightings, this.#lastCounts, this.#ration].some((it) => it?.isEmpty === false);
      if (this.#wasUsed || this.table.keys > 0 || knowsIds) this.keep();
    });
  }

  /** Takes note of Redis's answer. */
  noteDecision(id: string, request: Request, decision: Decision): void {
    // Redis has the last word on blocks.
    const isBlocked = !decision.allowed && chargeOf(decision).blockedMs > 0;
    if (!isBlocked && this.table.keys > 0) this.table.change(id, { ...request, operation: UNBLOCK });
    if (this.#lastCounts) this.#noteCounts(this.#lastCounts, id, request, decision);
    const matters = isBlocked || decision.windows.some(isHalfFull);
    // A call with a higher limit must not wipe out what a lower one would deny.
    if (matters || (decision.count > 0 && (!decision.allowed || this.#sightings.get(id)))) {
      this.#sightings.set(id, sightingOf(request, decision, this.#timers.now()));
      this.keep();
    } else {
      this.#sightings.delete(id);
    }
  }

  /** Takes note of a refund or an overdraft in Redis. */
  noteChange(id: string, { operation, policy }: Request, units: number): void {
    if (units <= 0) return;
    const change = operation === OVERDRAW ? units : -units;
    const sighting = this.#sightings.get(id);
    if (sighting) this.#sightings.set(id, withChange(sighting, change));
    this.#lastCounts?.noteChange(id, policy, change);
  }

  /** Takes note of what a budget admitted without Redis, and returns when that was. */
  noteAdmission(id: string, { cost, policy }: Request): number {
    const ration = policy.onStoreError === 'memory' ? this.#ration : undefined;
    return ration ? ration.spend(id, cost) : this.table.clock.now();
  }

  change(id: string, request: Request): number {
    const { operation, admission } = request;
    const sighting = this.#sightings.get(id);
    if (operation === RESET) this.#forget(id);
    else if (operation === UNBLOCK && sighting) this.#sightings.set(id, { ...sighting, blockedUntil: 0 });
    if (admission) this.#ration?.change(id, request, admission.at);
    if (this.table.keys === 0 && operation > BLOCK) return 0;
    this.keep();
    return this.table.change(id, request);
  }

  /** Where no Redis is expected, no other process spends the budget either, and there is no ration. */
  decide(id: string, request: Request, isRedisExpected: boolean): Decision {
    const now = this.#timers.now();
    const sighting = this.#sightings.get(id, now) ?? this.#lastCounts?.sighting(id, now);
    if (!sighting && request.policy.outageShare === undefined)
      return readDecision(id, request, this.table.apply(id, request), ANSWER, true);
    const allowance = isRedisExpected ? this.#ration?.allowance(id, request) : undefined;
    return this.#decideOnRest(id, request, now, sighting, allowance);
  }

  /** Decides on this process's part of what Redis last showed to be left. */
  #decideOnRest(
    id: string,
    request: Request,
    now: number,
    sighting: Sighting | undefined,
    allowance: Allowance | undefined,
  ): Decision {
    const { windows, outageShare } = request.policy;
    const spentAt = (time: number) => windows.map(({ ms }) => (sighting ? unitsAt(sighting, ms, time) : 0));
    const leftOf = (spent: number[]) =>
      request.limits.map((limit, index) => {
        const left = Math.max(0, limit - spent[index]);
        // A budget has room for one call that costs more than its share.
        return Math.max(shareOf(left, outageShare), allowance ? Math.min(left, request.cost) : 0);
      });
    const spent = spentAt(now);
    const limits = leftOf(spent);
    const blockedMs = Math.ceil(Math.max(0, (sighting?.blockedUntil ?? 0) - now));
    const rationWaitMs = allowance?.waitMs ?? 0;
    const operation = blockedMs > 0 || rationWaitMs > 0 ? PEEK : request.operation;
    const own = this.table.apply(id, { ...request, limits, operation });
    const answer = own.slice(ANSWER, ANSWER + ANSWER_WINDOWS + 2 * windows.length);
    if (blockedMs > 0)
      answer.set([BLOCKED, answer[0] === ALLOWED ? 0 : answer[1], -1, Math.max(blockedMs, answer[3])]);
    else if (rationWaitMs > 0 && answer[0] === ALLOWED) answer.set([DENIED, 0, -1, 0]);

    const steps = sighting ? stepsAfter(sighting, now) : [];
    if (answer[0] !== ALLOWED) {
      for (const time of steps) {
        const then = this.table.apply(id, { ...request, limits: leftOf(spentAt(time)), operation: PEEK });
        answer[1] = Math.min(
          answer[1],
          Math.max(Math.ceil(time - now), then[ANSWER] === ALLOWED ? 0 : then[ANSWER + 1]),
        );
      }
      // A cost that is too large only for this process's share fits once Redis is back.
      if (!Number.isFinite(answer[1]) && request.cost <= Math.min(...request.limits))
        answer[1] = OUTAGE_RETRY_MS;
      answer[1] = Math.max(answer[1], answer[3], rationWaitMs);
    }
    for (const [index, { ms }] of windows.entries()) {
      if (!sighting || spent[index] === 0) continue;
      const falls = steps.filter((time) => unitsAt(sighting, ms, time) < spent[index]);
      answer[ANSWER_WINDOWS + 2 * index] += spent[index];
      answer[ANSWER_WINDOWS + 2 * index + 1] = Math.ceil(Math.min(...falls) - now);
    }
    const charged = answer[0] === ALLOWED && operation < PEEK ? request.cost : 0;
    const inForce = request.limits.map((limit, index) => {
      const isRationed = allowance && windows[index].ms >= BUDGET_MS;
      const rationed = isRationed ? answer[ANSWER_WINDOWS + 2 * index] - charged + allowance.left : limit;
      return Math.min(limit, spent[index] + limits[index], rationed);
    });
    return readDecision(id, { ...request, limits: inForce }, answer, 0, true);
  }

  #noteCounts(lastCounts: LastCounts, id: string, request: Request, decision: Decision): void {
    lastCounts.note(id, request.policy, decision);
    this.keep();
    // Redis's count now takes in what was admitted here.
    if (this.table.keys > 0 && !this.backlogs.values().some((backlog) => backlog.has(id)))
      this.table.change(id, { ...request, operation: RESET });
  }

  #forget(id: string): void {
    this.#sightings.delete(id);
    this.#lastCounts?.delete(id);
    this.#ration?.reset(id);
  }
}
