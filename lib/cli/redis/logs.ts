// Reads and changes logs in Redis, by the limiter's own scripts.

import { Warnings } from '../../common/warnings';
import { Observers } from '../../limiter/observers';
import { readPolicy } from '../../limiter/settings';
import type { Control } from '../../model/request';
import { basicsOf } from '../../model/request';
import { node } from '../../platform/node';
import { textOf } from '../../protocol/resp';
import { RedisStore } from '../../store/redis/store';
import { asMiddlewareKey } from './ids';
import { endingsOf, type FoundKey, HASHED_ID, idOf, keyOf, keysOf, literalPattern } from './key-names';
import { findLimiters } from './scan';
import type { Session } from './session';

export interface Log {
  readonly key: FoundKey;
  /** The id as it was asked for, or as its key has it. */
  readonly id: string;
  /** Redis's time. The other times are undefined where there is no hit or block. */
  readonly now: number;
  readonly count: number;
  readonly oldest: number | undefined;
  readonly newest: number | undefined;
  readonly blockedUntil: number | undefined;
  /** Why the value cannot be read. */
  readonly fault?: 'damaged' | 'foreign';
}

export const isHeld = (log: Log) =>
  log.count > 0 || log.blockedUntil !== undefined || log.fault !== undefined;

export async function readLog({ connection, prefix }: Session, key: FoundKey, id = idOf(key)): Promise<Log> {
  const { reply, server } = await connection.runScript('inspect', [keyOf(prefix, key)], [`${key.windowMs}`]);
  const [now, count, oldest, newest, until] = Array.isArray(reply) ? (reply as number[]) : [0, 0, 0, 0, 0];
  const blockedUntil = until > now ? until : undefined;
  const log = { key, id, now, count, oldest: oldest || undefined, newest: newest || undefined, blockedUntil };
  if (Array.isArray(reply)) return log;
  const text = textOf(reply);
  if (!/WRONGTYPE|^DAMAGED/.test(text)) throw connection.refusal(server, text);
  return { ...log, fault: text.startsWith('DAMAGED') ? 'damaged' : 'foreign' };
}

export async function readLogs(session: Session, [first, ...rest]: readonly FoundKey[]): Promise<Log[]> {
  if (!first) return [];
  // One goes ahead, so that the script's source is sent once and not for every key.
  return [await readLog(session, first), ...(await Promise.all(rest.map((key) => readLog(session, key))))];
}

/** The id's log under each limiter that holds it. For an IPv6 address that none holds, its subnet's. */
export async function findLogs(session: Session, id: string): Promise<Log[]> {
  const logs: Log[] = [];
  for (const ending of endingsOf(id, session.connection.codec.hash)) {
    for (const limiter of await findLimiters(session, literalPattern(ending))) {
      logs.push(await readLog(session, { ...limiter, ending }, id));
    }
  }
  const [held, key] = [logs.filter(isHeld), asMiddlewareKey(id)];
  return held.length > 0 || key === id ? held : findLogs(session, key);
}

export function changeLog(
  session: Session,
  key: FoundKey,
  operation: Control['operation'],
  blockMs = 0,
): Promise<number> {
  const { prefix, connection } = session;
  const policy = readPolicy(1, key.windowMs / 1000, { name: key.name, prefix });
  const context = {
    platform: node,
    policy,
    warnings: new Warnings(),
    observers: new Observers(node, policy),
  };
  // Of a hashed id, only the hash may be known.
  const keys = keysOf(prefix, key, () => key.ending.slice(1));
  const id = key.ending.startsWith('#') ? HASHED_ID : idOf(key);
  return new RedisStore(context, connection, keys).change(id, {
    ...basicsOf(policy),
    operation,
    blockMs,
  });
}
