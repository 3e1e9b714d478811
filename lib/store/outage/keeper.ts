// One limiter's part in losing nothing to an outage: it puts what Redis cannot take into the backlog.

import { PendingCount } from '../../common/pending-count';
import { detached } from '../../common/recent';
import type { LateHit } from '../../model/admission';
import { chargeOf } from '../../model/decision';
import { newToken } from '../../model/receipt';
import type { Claim, Correction, DecisionRequest } from '../../model/request';
import {
  BACKFILL,
  basicsOf,
  firstTry,
  type Once,
  OVERDRAW,
  SETTLED_BEFORE,
  TOO_OLD,
} from '../../model/request';
import { areEqual } from '../../model/rule';
import type { Decision } from '../../public';
import type { RedisStore } from '../redis/store';
import type { MaybePromise } from '../store';
import { Backlog, type Writer } from './backlog';
import type { Fallback } from './fallback';
import type { Outage } from './state';
import { send } from './write';

/** An id's admissions within one sixtieth of the window are kept as one hit, at the time of the last. */
const HITS_PER_WINDOW = 60;

export class Keeper implements Writer {
  readonly backlog: Backlog;
  readonly #calls = new PendingCount();

  constructor(
    readonly redis: RedisStore,
    readonly outage: Outage,
    readonly fallback: Fallback,
  ) {
    const { platform, policy } = redis.context;
    const open = () => new Backlog(platform, policy.name, fallback.table.clock);
    this.backlog = fallback.backlogs.getOrCreate(redis.target, open);
  }

  get isRedisExpected(): boolean {
    return this.redis.connection.presence.isKnown;
  }

  /** Whether usage is kept for the id, and Redis could take it now. */
  isBehind(id: string): boolean {
    return this.backlog.has(id) && this.redis.connection.transport.isHealthy;
  }

  /** Tries to write the id's kept usage before the call, so that Redis's answer includes it. */
  afterCatchUp<Result>(id: string, call: () => MaybePromise<Result>): Promise<Result> {
    return this.after(this.backlog.catchUp(id, this), call);
  }

  /** Makes a call once something else is done. `close` waits for it. */
  after<Result>(first: Promise<unknown>, call: () => MaybePromise<Result>): Promise<Result> {
    return this.#calls.during(() => first.then(call));
  }

  /** Keeps what a budget admitted without Redis. */
  keepAdmission(id: string, request: DecisionRequest, decision: Decision): void {
    const at = this.fallback.noteAdmission(id, request);
    const { rule, longestMs } = request.policy;
    const partOf = (time: number) => Math.floor((time * HITS_PER_WINDOW) / longestMs);
    const newest = rule.hasForeignKeys ? undefined : this.backlog.newestHitOf(id);
    const charge = chargeOf(decision);
    const periodEnd = charge.standing?.current.end ?? request.calendar?.around(at)[1];
    const joins =
      newest?.hit &&
      newest.hit.periodEnd === periodEnd &&
      partOf(newest.hit.at) === partOf(at) &&
      // The limit decides what credits pay for.
      areEqual(newest.request.parameters, request.parameters);
    const joined = joins && this.backlog.resize(newest, request.cost, at) ? newest.hit : undefined;
    charge.admission = { at, hit: joined ?? this.#keepHit(id, request, at, periodEnd), isLocal: true };
  }

  /** Keeps a change that Redis did not answer. If it has no `once`, it must be known not to have run. */
  keepChange(id: string, failed: Correction | Claim, hit?: LateHit): void {
    const first = failed.once ?? firstTry(failed);
    const once: Once = first.kind === 'receipt' ? first : { ...first, kind: 'retry' };
    const until = this.fallback.table.clock.now() + once.ms;
    const write = { id: detached(id), token: once.token, request: { ...failed, once }, hit, until };
    this.backlog.keep(write, this);
  }

  /** Makes a refund or an overdraft now, or keeps it if it may wait. */
  correct(id: string, request: Correction): Promise<number> {
    const { admission, once } = request;
    return this.#calls.during(async () => {
      if (once && this.backlog.find(once.token)) return SETTLED_BEFORE;
      if (!admission) return this.#make(id, request, undefined);
      const result = await this.#correctAdmission(id, request, admission.hit);
      const isInFallback = admission.isLocal && request.policy.onStoreError === 'memory';
      if (isInFallback && result >= 0) this.fallback.change(id, { ...request, once: undefined });
      return result;
    });
  }

  /** Resolves once no call is left that awaits Redis, may yet ask it, or may keep something. */
  async drain(): Promise<void> {
    await this.#calls.drain();
    await this.redis.calls.drain();
  }

  #keepHit(id: string, request: DecisionRequest, at: number, periodEnd: number | undefined): LateHit {
    const hit = { token: newToken(), units: request.cost, at, periodEnd, isFixed: false };
    const backfill = { ...basicsOf(request.policy, request), operation: BACKFILL };
    const write = { id: detached(id), token: hit.token, request: backfill, hit, until: Infinity };
    this.backlog.keep(write, this);
    return hit;
  }

  #correctAdmission(id: string, request: Correction, hit: LateHit): number | Promise<number> {
    const { operation, cost, once } = request;
    const now = this.fallback.table.clock.now();
    if (once?.kind === 'receipt' && hit.at + once.ms <= now) return TOO_OLD;
    const units = operation === OVERDRAW ? cost : -cost;
    if (once?.kind !== 'receipt' && this.backlog.resize(this.backlog.find(hit.token), units, now))
      return cost;
    hit.isFixed = true;
    return this.#make(id, request, hit);
  }

  async #make(id: string, given: Correction, hit: LateHit | undefined): Promise<number> {
    const once = given.once ?? firstTry(given);
    const request = { ...given, once };
    const isNoted = !hit && request.policy.onStoreError === 'memory';
    try {
      const now = hit ? this.fallback.table.clock.now() : 0;
      const units = await this.outage.watch(send(this.redis, { id, request, hit }, now), false);
      if (isNoted) this.fallback.noteCorrection(id, request, units);
      return units;
    } catch (failure) {
      if (!request.mayWait) throw failure;
      // Another call with the same receipt may have failed first.
      if (this.backlog.find(once.token)) return SETTLED_BEFORE;
      this.keepChange(id, request, hit);
      // Only Redis knows whether a refund's hit is still there.
      if (isNoted && request.operation === OVERDRAW) this.fallback.noteCorrection(id, request, request.cost);
      return request.cost;
    }
  }
}
