// Sends requests through the limiter's own pipeline, and so under any rule.

import { MAX_UNITS } from '../../common/input';
import { readPolicy } from '../../limiter/settings';
import { ANSWER_SIZE } from '../../model/numbers';
import { type DecisionRequest, PEEK, plainRequest, type Request } from '../../model/request';
import { Batcher } from '../../store/redis/batcher';
import type { Caller } from '../../store/redis/call';
import { type FoundKey, type FoundLimiter, HASHED_ID, idOf, keysOf, limiterKey } from './key-names';
import type { Session } from './session';

/** Gives an answer's numbers, which say more than a decision does. */
const caller: Caller = {
  answered: ({ resolve }, answer, at) => resolve(answer.slice(at, at + ANSWER_SIZE) as never),
  failed: ({ reject }, failure) => reject(failure),
  overloaded() {},
};

/** The way to one limiter's keys. A session keeps it, so that its calls share batches. */
function routeTo({ prefix, connection, routes }: Session, limiter: FoundLimiter) {
  const open = () => {
    // The window of permits is a lease. The shortest one leaves their key's life as it is.
    const seconds = Math.max(1, limiter.longestMs) / 1000;
    const policy = readPolicy(MAX_UNITS, seconds, { name: limiter.name, prefix }, limiter.rule);
    const keys = keysOf(prefix, limiter);
    // A cost of the whole limit waits until the newest hit has expired, and so tells its time.
    const peek = { ...plainRequest(policy, PEEK), cost: MAX_UNITS };
    return { keys, peek, batcher: Batcher.of(connection, keys, policy) };
  };
  const name = limiterKey(limiter);
  if (!routes.has(name)) routes.set(name, open());
  return routes.get(name) as ReturnType<typeof open>;
}

export const peekOf = (session: Session, limiter: FoundLimiter): DecisionRequest =>
  routeTo(session, limiter).peek;

/** Sends a peek, or with `change` another request. */
export function send(session: Session, key: FoundKey, change?: Partial<Request>): Promise<Float64Array> {
  const { keys, peek, batcher } = routeTo(session, key);
  const request = (change ? { ...peek, ...change } : peek) as Request;
  // Of a hashed id, only the hash may be known.
  const named = key.ending.startsWith('#')
    ? { id: HASHED_ID, keys: keysOf(session.prefix, key, () => key.ending.slice(1)) }
    : { id: idOf(key), keys };
  return new Promise((resolve, reject) =>
    batcher.send({ caller, id: named.id, keys: named.keys, request, resolve, reject, isSettled: false }),
  );
}
