// The counts of `onStoreError: 'memory'`, one set for all of a process's limiters that share theirs in Redis.

import { Chore } from '../../common/chore';
import { identityOf, WeakValues } from '../../common/weak';
import { chargeOf, readDecision } from '../../model/decision';
import { WAIT_MS } from '../../model/numbers';
import { isBudget, type Policy } from '../../model/policy';
import type { Adjustment, Control, Correction, DecisionRequest } from '../../model/request';
import { isCorrection, isReset, OVERDRAW, RESET, UNBLOCK } from '../../model/request';
import type { Platform } from '../../platform/platform';
import type { Decision } from '../../public';
import { MemoryTable } from '../memory/table';
import type { Backlog } from './backlog';
import { CopyingStart } from './copying-start';
import { Ration } from './ration';
import { ResumingStart } from './resuming-start';
import type { OutageStart } from './start';
import { SubtractingStart } from './subtracting-start';

export const OUTAGE_RETRY_MS = 1000;
const KEEP_MS = 10_000;

const shared = new WeakValues<string, Fallback>();

const startOf = ({ rule, terms }: Policy) =>
  rule.hitsExpire ? SubtractingStart : terms.calendar ? CopyingStart : ResumingStart;

export class Fallback {
  readonly table: MemoryTable;
  /** One for each way to Redis, since another limiter's way may be closed, or belong to another request. */
  readonly backlogs = new WeakValues<string, Backlog>();
  /** Whether the present outage has had its warning. */
  hasWarned = false;
  readonly #start: OutageStart;
  /** Only a budget has one. */
  readonly #ration: Ration | undefined;
  readonly #keepAlive: Chore;

  private constructor(platform: Platform, policy: Policy) {
    this.table = new MemoryTable(platform, policy);
    const knowsIds = () => this.table.keys > 0 || !this.#start.isEmpty || this.#ration?.isEmpty === false;
    this.#keepAlive = new Chore(platform.timers, KEEP_MS, knowsIds);
    this.#start = new (startOf(policy))(platform, policy, this.table);
    if (isBudget(policy)) this.#ration = new Ration(platform, policy);
  }

  /** Limiters with different clocks or windows cannot share a table. */
  static of(counts: string, platform: Platform, policy: Policy): Fallback {
    const name = `${policy.clock && identityOf(policy.clock)} ${policy.longestMs} ${counts}`;
    return shared.getOrCreate(name, () => new Fallback(platform, policy));
  }

  /** Keeps this alive for as long as it knows anything, since an app may make a limiter for each request. */
  keep(): void {
    this.#keepAlive.schedule();
  }

  /** Takes note of Redis's answer. */
  noteDecision(id: string, request: DecisionRequest, decision: Decision): void {
    if (this.#start.noteDecision(id, request, decision)) this.keep();
    if (this.table.keys === 0) return;
    // Redis has the last word on blocks, and on a budget once it has all that was admitted here.
    if (this.#ration && !this.backlogs.values().some((backlog) => backlog.has(id)))
      this.table.change(id, { ...request, operation: RESET });
    else if (chargeOf(decision).blockedMs === 0) this.table.change(id, { ...request, operation: UNBLOCK });
  }

  /** Takes note of the units that a correction moved in Redis. */
  noteCorrection(id: string, request: Correction, units: number): void {
    if (units > 0) this.#start.noteCorrection(id, request, request.operation === OVERDRAW ? units : -units);
  }

  noteAdjustment(id: string, request: Adjustment): void {
    this.#start.noteAdjustment?.(id, request);
    this.keep();
  }

  /** Takes note of what a budget admitted without Redis, and returns when that was. */
  noteAdmission(id: string, { cost, policy }: DecisionRequest): number {
    const ration = policy.onStoreError === 'memory' ? this.#ration : undefined;
    return ration ? ration.change(id, OVERDRAW, cost) : this.table.clock.now();
  }

  change(id: string, request: Correction | Control): number {
    if (!isCorrection(request)) this.#start.noteControl(id, request);
    else if (request.admission)
      this.#ration?.change(id, request.operation, request.cost, request.admission.at);
    if (isReset(request)) this.#ration?.reset(id);
    if (this.table.keys === 0 && (request.operation === UNBLOCK || isReset(request))) return 0;
    this.keep();
    return this.table.change(id, request);
  }

  /** Where no Redis is expected, no other process spends the budget either, and there is no ration. */
  decide(id: string, request: DecisionRequest, isRedisExpected: boolean): Decision {
    const ration = isRedisExpected ? this.#ration : undefined;
    const decide = (asked: DecisionRequest) => {
      const answer = this.#start.decide(id, asked, ration !== undefined);
      // A cost that is too large only for this process's share fits once Redis is back.
      if (!Number.isFinite(answer[WAIT_MS]) && asked.cost <= Math.min(...asked.limits))
        answer[WAIT_MS] = OUTAGE_RETRY_MS;
      return answer;
    };
    const answer = ration
      ? ration.narrow(id, request, this.#start.creditsOf?.(id, request) ?? 0, decide)
      : decide(request);
    return readDecision(id, request, answer, 0, true);
  }
}
