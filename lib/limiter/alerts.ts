// A quota's alerts. Any process that sees a share reached asks the store for its alert, and only one gets it.

import { invalid } from '../common/errors';
import { ExpiringMap } from '../common/expiring';
import { toNumber } from '../common/input';
import { detached } from '../common/recent';
import { shareOf } from '../common/share';
import type { Timers } from '../common/timers';
import type { PeriodUsage, Standing } from '../model/calendar';
import { newToken } from '../model/receipt';
import { basicsOf, CLAIM_ALERT, type Claim, isDecision, type Request } from '../model/request';
import type { Backend } from '../store/backend';
import type { MemoryTable } from '../store/memory/table';
import type { AlertWatcher } from '../store/store';
import type { Observers } from './observers';

/** A store keeps a share as a whole number of these. */
const PARTS_OF_LIMIT = 1_000_000;
const [MAX_SHARES, MAX_SHARE] = [20, 10];
const REMEMBERED_CLAIMS = 10_000;
/** The backlog retries a claim that failed, and no other is made for this long. */
const CLAIM_MS = 60_000;
/** The marker of a claim has to outlast its retries. */
const CLAIM_RETRY_MS = 86_400_000;

const partsOf = (share: number) => Math.round(share * PARTS_OF_LIMIT);

/** In rising order. */
export function readShares(given: unknown): number[] {
  const list = given === undefined ? [] : Array.isArray(given) ? given : [given];
  if (list.length > MAX_SHARES) throw invalid('alertAt', given, `an array of up to ${MAX_SHARES} shares`);
  const shares = Array.from(list, (share) => {
    const number = toNumber(share);
    if (partsOf(number) > 0 && number <= MAX_SHARE) return number;
    throw invalid(
      'each of alertAt',
      share,
      `a share of the limit, such as 0.8 for 80%, and at most ${MAX_SHARE}`,
    );
  });
  return [...new Set(shares)].sort((one, other) => one - other);
}

export class Alerts implements AlertWatcher {
  readonly #shares: readonly number[];
  readonly #backend: Backend;
  readonly #observers: Observers;
  /** The claims under way, so that an id's other calls in flight make none. */
  readonly #claims: ExpiringMap<{ readonly until: number }>;
  readonly #timers: Timers;

  constructor(shares: readonly number[], backend: Backend, observers: Observers, timers: Timers) {
    this.#shares = shares;
    this.#backend = backend;
    this.#observers = observers;
    this.#claims = new ExpiringMap(REMEMBERED_CLAIMS, timers);
    this.#timers = timers;
  }

  /** A process in which nobody listens leaves the alerts to the others. */
  get isHeard(): boolean {
    return this.#observers.hearsAlerts;
  }

  raise(id: string, request: Request, standing: Standing | undefined): Promise<unknown> | undefined {
    if (!standing) return undefined;
    const { current, previous } = standing;
    // A denial stores nothing, so a lowered limit may be only in the request.
    const ofCurrent = this.#claimIfDue(
      id,
      request,
      current,
      isDecision(request) ? request.limits[0] : current.limit,
    );
    const ofPrevious =
      previous && !isDecision(request) ? this.#claimIfDue(id, request, previous, previous.limit) : undefined;
    return ofPrevious ? Promise.all([ofPrevious, ofCurrent]) : ofCurrent;
  }

  #claimIfDue(
    id: string,
    request: Request,
    period: PeriodUsage,
    limit: number,
  ): Promise<unknown> | undefined {
    let reached = 0;
    while (
      reached < this.#shares.length &&
      limit > 0 &&
      period.count >= shareOf(limit, this.#shares[reached])
    )
      reached++;
    if (reached === 0 || partsOf(this.#shares[reached - 1]) <= period.alerted) return undefined;
    return this.#claim(detached(id), request, period, limit, this.#shares.slice(0, reached));
  }

  #claim(
    id: string,
    { policy }: Request,
    { count, start, end }: PeriodUsage,
    limit: number,
    shares: number[],
  ): Promise<unknown> | undefined {
    const cost = partsOf(shares[shares.length - 1]);
    const name = `${cost} ${start} ${id}`;
    if (this.#claims.get(name)) return undefined;
    const onResult = (claimedBefore: number) => {
      this.#claims.delete(name);
      for (const at of shares.filter((share) => partsOf(share) > claimedBefore))
        this.#observers.alerted({ name: policy.name, id, at, count, limit, periodEnd: new Date(end) });
    };
    const once = { token: newToken(), ms: CLAIM_RETRY_MS, isFromHit: false, kind: 'first try' as const };
    const claim: Claim = {
      ...basicsOf(policy),
      operation: CLAIM_ALERT,
      cost,
      hitTime: start,
      once,
      onResult,
    };
    const { keeper, table } = this.#backend;
    if (!keeper) {
      // Listeners must not run in the middle of a group.
      return Promise.resolve((table as () => MemoryTable)().change(id, claim)).then(onResult);
    }
    this.#claims.set(name, { until: this.#timers.now() + CLAIM_MS });
    return keeper.redis.change(id, claim).then(onResult, () => keeper.keepChange(id, claim));
  }
}
