// A limiter's stack on Redis: prefetching, around the denial cache, around the outage policy, around the store.

import { DenialCache } from '../denial-cache';
import { Backlog } from '../outage/backlog';
import { Fallback } from '../outage/fallback';
import { Keeper } from '../outage/keeper';
import { OutagePolicy } from '../outage/policy';
import { Outage } from '../outage/state';
import type { withPrefetching } from '../prefetch/prefetcher';
import type { Backend, StoreContext } from '../store';
import { refuseClashes } from './clashes';
import { Connection } from './connection';
import { linkOf } from './link';
import { RedisStore } from './store';

export function openRedis(context: StoreContext, loadPrefetching: () => typeof withPrefetching): Backend {
  const { platform, policy } = context;
  const { destination, keys, counts, sharedCounts } = linkOf(context);
  const releaseKeyspace = refuseClashes(sharedCounts, policy);
  const connection = Connection.acquire(platform, destination, policy.timeoutMs);

  const redis = new RedisStore(context, connection, keys);
  const fallback = Fallback.of(sharedCounts, platform, policy);
  const outage = new Outage(context, connection, fallback);
  const backlog = fallback.backlogs.getOrCreate(
    destination.key,
    () => new Backlog(platform, policy.name, fallback.table.clock),
  );
  const keeper = new Keeper(redis, connection, outage, fallback, backlog);
  context.observers.onRecovery(() => keeper.flush());
  const answering = new OutagePolicy(keeper, policy, outage, fallback);
  const drain = () => keeper.drain().then(() => redis.calls.drain());
  const backend: Backend = {
    store:
      policy.denyCacheMs > 0 ? new DenialCache(answering, policy.denyCacheMs, platform.timers) : answering,
    redis: { connection, keys, drain },
    target: destination.key,
    counts,
    keyspace: () => keys.keyspace,
    fallbackName: () => fallback.table.name,
    openGroup: (policies) => redis.openGroup(policies),
    ready: () => outage.watch(redis.rehearse(), true),
    catchUp: (id) => (keeper.isBehind(id) ? backlog.catchUp(id, keeper) : undefined),
    flush: () => keeper.flush(),
    async close() {
      await drain();
      await backlog.leave(keeper);
      await redis.close();
      outage.close();
      releaseKeyspace();
      connection.release();
    },
    gauges: () => ({
      storeErrors: outage.failures,
      pending: redis.pending,
      ...fallback.table.gauges(),
      ...backlog.gauges,
    }),
    sleep: platform.timers.timeout,
  };
  return policy.prefetchMs > 0 ? loadPrefetching()(backend, answering.inBackground, context) : backend;
}
