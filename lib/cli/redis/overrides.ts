// The overrides in Redis, for the commands that show or change them.

import type { Override } from '../../model/override';
import { permits } from '../../rules/permits';
import { StoreFailure } from '../../store/failure';
import { StoredOverrides } from '../../store/overrides/stored';
import type { Account } from './accounts';
import { type FoundLimiter, keysOf, limiterKey } from './key-names';
import { findLimiters } from './scan';
import type { Session } from './session';

export const overridesOf = ({ connection, prefix }: Session, limiter: FoundLimiter) =>
  new StoredOverrides(connection, keysOf(prefix, limiter));

export interface LimiterOverrides {
  readonly limiter: FoundLimiter;
  /** Its windows, if a process with `overrides: true` has run. */
  readonly spans: number[] | undefined;
  /** Redis's time. */
  readonly now: number;
  /** Those that have not ended, by id. */
  readonly byId: Map<string, Override>;
}

export async function readOverrides(session: Session, limiter: FoundLimiter): Promise<LimiterOverrides> {
  const { now, spans, overrides = [] } = await overridesOf(session, limiter).read();
  return { limiter, spans, now, byId: new Map([...overrides].filter(([, { until }]) => until > now)) };
}

/** For a command that only mentions overrides, and so works under an ACL that hides them. */
export async function readIfAllowed(session: Session, limiter: FoundLimiter): Promise<Map<string, Override>> {
  try {
    return (await readOverrides(session, limiter)).byId;
  } catch (failure) {
    if (failure instanceof StoreFailure && failure.error.code === 'STORE_REFUSED') return new Map();
    throw failure;
  }
}

export const findWithOverrides = (session: Session) => findLimiters(session, '!overrides');

/** The accounts, each with its override if it has one. */
export async function addOverridesTo<Row extends Account>(
  session: Session,
  accounts: readonly Row[],
): Promise<Row[]> {
  const byLimiter = new Map<string, Map<string, Override>>();
  for (const { key } of accounts)
    if (key.rule !== permits && !byLimiter.has(limiterKey(key)))
      byLimiter.set(limiterKey(key), await readIfAllowed(session, key));
  return accounts.map((account) => ({
    ...account,
    override: byLimiter.get(limiterKey(account.key))?.get(account.id),
  }));
}
