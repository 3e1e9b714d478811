// Where the notes on each vendor are kept: in Redis, or in memory.

import { clamp } from '../common/clamp';
import { RecentMap } from '../common/recent';
import { type Reply, textOf } from '../protocol/resp';
import { globalTimeout } from '../store/memory/open';
import { Sharing, testMode } from '../store/memory/sharing';
import { Outage } from '../store/outage/state';
import { RedisStore } from '../store/redis/store';
import type { StoreContext } from '../store/store';
import { Notes } from './notes';

const REMEMBERED_VENDORS = 10_000;

export interface Board {
  /** How many exchanges have failed. */
  readonly failures: number;
  /** Merges the news into the id's notes, and gives a copy of those. It fails with a `StoreFailure`. */
  exchange(id: string, news: Notes): Promise<Notes>;
  /** The time of the notes, once there has been an exchange. */
  now(): number;
  /** Calls `wake` after `ms`, and returns a function that cancels it. */
  sleep(ms: number, wake: () => void): () => void;
  close(): unknown;
}

export const openBoard = (context: StoreContext): Board =>
  context.policy.store === 'redis' && !testMode() ? new RedisBoard(context) : openInMemory(context);

/** It goes by the global clock and timers, so that fake ones work. */
function openInMemory({ platform, policy }: StoreContext): Board {
  const { current: byId } = new Sharing(platform, policy, new RecentMap<Notes>(REMEMBERED_VENDORS));
  testMode()?.resets.add(() => byId.deleteWhere(() => true));
  const now = () => Math.floor(Date.now());
  return {
    failures: 0,
    async exchange(id, news) {
      const notes = (byId.get(id) ?? new Notes()).merge(news, now()).prune(now());
      byId.set(id, notes);
      return new Notes().merge(notes, now());
    },
    now,
    sleep: globalTimeout,
    close() {},
  };
}

class RedisBoard implements Board {
  readonly sleep: Board['sleep'];
  readonly #redis: RedisStore;
  readonly #outage: Outage;
  /** How far Redis's clock is ahead of the timers'. */
  #leadMs: number;

  constructor(context: StoreContext) {
    this.#redis = new RedisStore(context);
    const { connection } = this.#redis;
    this.#outage = new Outage(context, connection, { hasWarned: false, keep() {} });
    this.#leadMs = connection.redisLeadMs;
    this.sleep = connection.timers.timeout;
  }

  get failures(): number {
    return this.#outage.failures;
  }

  exchange(id: string, news: Notes): Promise<Notes> {
    return this.#outage.watch(this.#run(id, news), true);
  }

  now(): number {
    return Math.floor(this.#redis.connection.timers.now() + this.#leadMs);
  }

  async close(): Promise<void> {
    await this.#redis.close();
    this.#outage.close();
  }

  async #run(id: string, news: Notes): Promise<Notes> {
    const { connection, keys } = this.#redis;
    const sentAt = connection.timers.now();
    const { reply, server } = await connection.runScript('notes', [keys.of(id)], news.toWords());
    const [refusal, redisTime, text] = reply as [Reply, number, Reply];
    // Redis read its clock during the round trip. An estimate that agrees with that stays as it is.
    this.#leadMs = clamp(this.#leadMs, redisTime - connection.timers.now(), redisTime + 1 - sentAt);
    if (textOf(refusal) !== '') throw connection.refusal(server, textOf(refusal));
    return Notes.parse(textOf(text));
  }
}
