// One command's connection, made as a limiter makes its own. It finds out whether the server is a cluster's.

import { RateLimiterError } from '../../common/errors';
import type { Fields } from '../../common/input';
import { node } from '../../platform/node';
import { ErrorReply, type Reply, textOf, type Word } from '../../protocol/resp';
import { StoreFailure } from '../../store/failure';
import { Connection, type Response } from '../../store/redis/connection';
import { isCrossSlot } from '../../store/redis/refusals';
import { destinationOf } from '../../transport/destination';
import { Failure, MISUSED } from '../failure';
import { type RedisOptions, targetsOf } from './options';

export interface Primary {
  /** Its cluster slots, as first and last. A lone server has no ranges. */
  readonly ranges: [number, number][];
}

export const errorOf = (thrown: unknown): unknown => (thrown instanceof StoreFailure ? thrown.error : thrown);

function primariesOf(slots: Reply[][]): Primary[] {
  const primaries = new Map<string, Primary>();
  for (const [first, last, owner] of slots) {
    const address = (owner as Reply[]).map(textOf).slice(0, 3).join(' ');
    const primary = primaries.get(address) ?? { ranges: [] };
    primaries.set(address, primary);
    primary.ranges.push([first as number, last as number]);
  }
  return [...primaries.values()];
}

export class Session {
  readonly prefix: string;
  readonly options: RedisOptions;
  connection: Connection;
  primaries: Primary[] = [{ ranges: [] }];
  /** What `accounts.ts` keeps for each limiter. */
  readonly routes = new Map<string, unknown>();
  readonly #asCluster: Fields | undefined;

  constructor(options: RedisOptions) {
    const { given, asCluster } = targetsOf(options);
    this.options = options;
    this.prefix = options.prefix ?? 'sl:';
    this.#asCluster = asCluster;
    this.connection = this.#acquire(given);
  }

  /** Asks nothing of a lone server that the smallest ACL forbids, or that a proxy would hang up on. */
  async connect(): Promise<void> {
    const keys = ['a', 'b'].map((name) => `${this.prefix}!${name}`);
    const { reply } = await this.ask(['EVAL', 'return 1', '2', ...keys]);
    this.connection.hasSlots = reply instanceof ErrorReply && isCrossSlot(reply.message);
    if (!this.connection.isCluster || !this.#asCluster) return;

    const { reply: slots, server } = await this.ask(['CLUSTER', 'SLOTS']);
    if (slots instanceof ErrorReply && slots.message.startsWith('NOPERM'))
      throw this.connection.refusal(server, slots.message);
    // Some services have slots behind one address, and no map of them.
    if (!Array.isArray(slots) || slots.length === 0) return;
    const cluster = this.#acquire(this.#asCluster);
    this.connection.release();
    this.connection = cluster;
    this.primaries = primariesOf(slots as Reply[][]);
  }

  async ask(command: readonly Word[], primary?: Primary): Promise<Response> {
    const slot = primary?.ranges[0]?.[0];
    const options = { maxWaitMs: Number.POSITIVE_INFINITY, ...(slot !== undefined && { slot }) };
    return (await this.connection.sendAll([command], options))[0];
  }

  #acquire(redis: Fields): Connection {
    return Connection.acquire(node, destinationOf(node, redis), this.options.timeout);
  }
}

/** The session that `task` gets has yet to connect. */
export async function withSession<Result>(
  options: RedisOptions,
  task: (session: Session) => Promise<Result>,
): Promise<Result> {
  let session: Session | undefined;
  try {
    session = new Session(options);
    return await task(session);
  } catch (thrown) {
    const error = errorOf(thrown);
    const isMisuse = error instanceof RateLimiterError && error.code === 'INVALID_ARGUMENT';
    throw isMisuse ? new Failure(error.message, MISUSED) : error;
  } finally {
    session?.connection.release();
  }
}

export function withRedis<Result>(options: RedisOptions, task: (session: Session) => Promise<Result>) {
  return withSession(options, async (session) => {
    await session.connect();
    return task(session);
  });
}
