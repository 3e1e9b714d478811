// One thing that Redis has yet to take. Sending it twice does no harm, since a marker stops the second.

import type { LateHit } from '../../model/admission';
import type { Backfill, Claim, Correction } from '../../model/request';
import { ANY_GENERATION, BACKFILL, isCorrection, type Once, REFUND, type Request } from '../../model/request';
import type { StoreFailure } from '../failure';
import type { RedisStore } from '../redis/store';

export interface LateChange {
  readonly id: string;
  readonly request: Correction | Backfill | Claim;
  /** The hit to backfill. A correction has it too if Redis may lack the hit that it corrects. */
  readonly hit: LateHit | undefined;
}

export interface Write extends LateChange {
  readonly token: string;
  /** By the fallback's clock. A change is too old after this. */
  readonly until: number;
  /** While it is on its way. It resolves to the failure, if there was one. */
  sending?: Promise<StoreFailure | undefined> | undefined;
}

export const isBackfill = <Kind extends LateChange>(write: Kind): write is Kind & { hit: LateHit } =>
  write.request.operation === BACKFILL;

export function unitsOf(write: Write): number {
  if (isBackfill(write)) return write.hit.units;
  return isCorrection(write.request) ? write.request.cost : 0;
}

/** Foreign keys have no markers. There the writer names the hit, so that a repeat adds nothing. */
const generationOf = ({ policy }: Request, { token }: LateHit) =>
  policy.rule.hasForeignKeys ? Number.parseInt(token, 36) : ANY_GENERATION;

/** Resolves to the hit's time in Redis, or to 0 if it does not count. */
async function backfill(
  redis: RedisStore,
  { id, request }: LateChange,
  hit: LateHit,
  now: number,
): Promise<number> {
  const { longestMs, sliceMs } = request.policy;
  const ageMs = Math.max(0, now - hit.at);
  // A quota's period is still wanted for an invoice while the next one lasts.
  const lifeMs = request.calendar ? 2 * longestMs : longestMs;
  if (hit.units === 0 || ageMs >= lifeMs) return 0;
  const once: Once = { token: hit.token, ms: lifeMs + sliceMs, isFromHit: false, kind: 'retry' };
  const named = { generation: generationOf(request, hit), hitTime: hit.at, once };
  return redis.change(id, { ...request, ...named, operation: BACKFILL, cost: hit.units, offsetMs: -ageMs });
}

/** Resolves to what the store's `change` gives. */
export async function send(redis: RedisStore, write: LateChange, now: number): Promise<number> {
  const { id, request, hit } = write;
  if (hit === undefined) return redis.change(id, request);
  const hitTime = await backfill(redis, write, hit, now);
  if (isBackfill(write)) return hitTime;
  const cost = request.operation === REFUND && hitTime === 0 ? 0 : request.cost;
  return redis.change(id, { ...request, cost, generation: generationOf(request, hit), hitTime });
}
