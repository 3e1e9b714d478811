// Reads and changes ids in Redis through the limiter's own pipeline, and so under any rule.

import { MAX_UNITS } from '../../common/input';
import { readPolicy } from '../../limiter/settings';
import { BLOCKED_MS, COUNT, HIT_TIME, RESET_MS, USAGES, WAIT_MS } from '../../model/numbers';
import { type Control, PEEK, plainRequest } from '../../model/request';
import { StoreFailure } from '../../store/failure';
import { Batcher } from '../../store/redis/batcher';
import type { Caller } from '../../store/redis/call';
import { asMiddlewareKey } from './ids';
import type { FoundKey, FoundLimiter } from './key-names';
import { endingsOf, HASHED_ID, idOf, keysOf, limiterKey, literalPattern } from './key-names';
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
  /** Why the value cannot be read. */
  readonly fault?: 'damaged' | 'foreign';
}

/** Gives an answer's numbers, which say more than a decision does. */
const caller: Caller = {
  answered: ({ resolve }, answer, at) => resolve(answer.subarray(at) as never),
  failed: ({ reject }, failure) => reject(failure),
  overloaded() {},
};

/** The way to one limiter's keys. A session keeps it, so that its calls share batches. */
function routeTo({ prefix, connection, routes }: Session, limiter: FoundLimiter) {
  const open = () => {
    const policy = readPolicy(
      MAX_UNITS,
      limiter.longestMs / 1000,
      { name: limiter.name, prefix },
      limiter.rule,
    );
    const keys = keysOf(prefix, limiter);
    // A cost of the whole limit waits until the newest hit has expired, and so tells its time.
    const peek = { ...plainRequest(policy, PEEK), cost: MAX_UNITS };
    return { keys, peek, batcher: Batcher.of(connection, keys, policy) };
  };
  const name = limiterKey(limiter);
  if (!routes.has(name)) routes.set(name, open());
  return routes.get(name) as ReturnType<typeof open>;
}

function send(
  session: Session,
  key: FoundKey,
  change?: Pick<Control, 'operation' | 'blockMs'>,
): Promise<Float64Array> {
  const { keys, peek, batcher } = routeTo(session, key);
  const request = change ? { ...peek, ...change } : peek;
  // Of a hashed id, only the hash may be known.
  const named = key.ending.startsWith('#')
    ? { id: HASHED_ID, keys: keysOf(session.prefix, key, () => key.ending.slice(1)) }
    : { id: idOf(key), keys };
  return new Promise((resolve, reject) =>
    batcher.send({ caller, id: named.id, keys: named.keys, request, resolve, reject, isSettled: false }),
  );
}

export async function readAccount(session: Session, key: FoundKey, id = idOf(key)): Promise<Account> {
  try {
    const answer = await send(session, key);
    const [now, count] = [answer[HIT_TIME], answer[USAGES + COUNT]];
    const hitAt = (expiresInMs: number) =>
      count > 0 && key.rule.hitsExpire ? now + expiresInMs - key.longestMs : undefined;
    const blockedUntil = answer[BLOCKED_MS] > 0 ? now + answer[BLOCKED_MS] : undefined;
    return {
      key,
      id,
      now,
      count,
      oldest: hitAt(answer[USAGES + RESET_MS]),
      newest: hitAt(answer[WAIT_MS]),
      blockedUntil,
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
      if (account.count > 0 || account.blockedUntil || account.fault) held.push(account);
    }
  }
  const key = asMiddlewareKey(id);
  return held.length > 0 || key === id ? held : findAccounts(session, key);
}

export async function changeAccount(
  session: Session,
  key: FoundKey,
  operation: Control['operation'],
  blockMs = 0,
): Promise<number> {
  return (await send(session, key, { operation, blockMs }))[0];
}
