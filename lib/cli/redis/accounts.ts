// What Redis holds for one id under one limiter.

import type { PeriodUsage, Standing } from '../../model/calendar';
import { isJustBefore } from '../../model/calendar';
import { standingOf } from '../../model/decision';
import {
  BLOCKED,
  BLOCKED_MS,
  COUNT,
  HIT_TIME,
  RESET_MS,
  USAGES,
  VERDICT,
  WAIT_MS,
} from '../../model/numbers';
import type { Override } from '../../model/override';
import { RELEASE } from '../../model/request';
import { permits } from '../../rules/permits';
import { StoreFailure } from '../../store/failure';
import { asMiddlewareKey } from './ids';
import type { FoundKey } from './key-names';
import { endingsOf, idOf, literalPattern } from './key-names';
import { peekOf, send } from './pipeline';
import { findLimiters } from './scan';
import type { Session } from './session';

export interface Account {
  readonly key: FoundKey;
  /** The id as it was asked for, or as its key has it. */
  readonly id: string;
  /** Redis's time. The other times are undefined where there is no hit or block. */
  readonly now: number;
  readonly count: number;
  readonly oldest?: number | undefined;
  readonly newest?: number | undefined;
  readonly blockedUntil?: number | undefined;
  readonly quota?: QuotaAccount | undefined;
  readonly override?: Override | undefined;
  /** Why the value cannot be read. */
  readonly fault?: 'damaged' | 'foreign' | 'unreadable';
}

export interface QuotaAccount {
  readonly credits: number;
  /** Undefined while the id has had no charge in the current period, whose bounds only the app knows. */
  readonly current: PeriodUsage | undefined;
  /** The period just before, if the id was charged in it. */
  readonly previous: PeriodUsage | undefined;
}

function quotaAccountOf(
  { now, credits, isOpen, current, previous }: Standing,
  longestMs: number,
): QuotaAccount {
  const isShown = (period: PeriodUsage) =>
    isOpen
      ? isJustBefore(period, current.start, longestMs)
      : now < (period.nextEnd || period.end + longestMs);
  return {
    credits,
    current: isOpen ? current : undefined,
    previous: previous && isShown(previous) ? previous : undefined,
  };
}

/** Freeing a permit that nobody has gives the number of the others. */
async function readPermits(session: Session, key: FoundKey, id: string): Promise<Account> {
  try {
    const [held] = await send(session, key, { operation: RELEASE, parameters: [0, 0] });
    return { key, id, now: 0, count: Math.abs(held) };
  } catch (failure) {
    // The command's ACL need not have the grants for permits.
    if (failure instanceof StoreFailure && failure.mayRunLate) throw failure;
    return { key, id, now: 0, count: 0, fault: 'unreadable' };
  }
}

export const holdsAnything = ({ count, blockedUntil, fault, quota }: Account) =>
  Boolean(count || blockedUntil || fault || quota?.credits || quota?.previous);

export async function readAccount(session: Session, key: FoundKey, id = idOf(key)): Promise<Account> {
  if (key.rule === permits) return readPermits(session, key, id);
  try {
    const answer = await send(session, key);
    const standing = standingOf(peekOf(session, key), answer, 0);
    const [now, count] = [answer[HIT_TIME], answer[USAGES + COUNT]];
    const hitAt = (expiresInMs: number) =>
      count > 0 && key.rule.hitsExpire ? now + expiresInMs - key.longestMs : undefined;
    const blockedUntil = answer[VERDICT] === BLOCKED ? now + answer[BLOCKED_MS] : undefined;
    return {
      key,
      id,
      now,
      count,
      oldest: hitAt(answer[USAGES + RESET_MS]),
      newest: hitAt(answer[WAIT_MS]),
      blockedUntil,
      quota: standing && quotaAccountOf(standing, key.longestMs),
    };
  } catch (failure) {
    if (!(failure instanceof StoreFailure) || failure.error.code !== 'WRONG_TYPE') throw failure;
    return {
      key,
      id,
      now: 0,
      count: 0,
      fault: failure.error.message.includes('DAMAGED') ? 'damaged' : 'foreign',
    };
  }
}

/** The id's account under each limiter that holds it. For an IPv6 address that none holds, its subnet's. */
export async function findAccounts(session: Session, id: string): Promise<Account[]> {
  const held: Account[] = [];
  for (const ending of endingsOf(id, session.connection.codec.hash)) {
    for (const limiter of await findLimiters(session, literalPattern(ending))) {
      const account = await readAccount(session, { ...limiter, ending }, id);
      if (holdsAnything(account)) held.push(account);
    }
  }
  const key = asMiddlewareKey(id);
  return held.length > 0 || key === id ? held : findAccounts(session, key);
}
