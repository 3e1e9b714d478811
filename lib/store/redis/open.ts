// A limiter's stack on Redis: prefetching, around the denial cache, around the outage policy, around the store.

import { codecOf } from '../../protocol/codec';
import { Keys } from '../../protocol/keys';
import { destinationOf } from '../../transport/destination';
import { DenialCache } from '../denial-cache';
import { Backlog } from '../outage/backlog';
import { Fallback } from '../outage/fallback';
import { Keeper } from '../outage/keeper';
import { OutagePolicy } from '../outage/policy';
import { Outage } from '../outage/state';
import type { withPrefetching } from '../prefetch/prefetcher';
import type { Backend, StoreContext } from '../store';
import { claimKeyspace } from './clashes';
import { Connection } from './connection';
import { RedisStore } from './store';

export function openRedis(context: StoreContext, loadPrefetching: () => typeof withPrefetching): Backend {
  const { platform, policy } = context;
  const destination = destinationOf(platform, policy.redis);
  const keys = new Keys({ ...policy, prefix: destination.keyPrefix + policy.prefix }, codecOf(platform).hash);
  const counts = `${keys.isZset ? policy.longestMs : ''} ${keys.keyspace} ${destination.place ?? destination.key}`;
  const releaseKeyspace = claimKeyspace(counts, policy);
  const connection = Connection.acquire(platform, destination, policy.timeoutMs);

  const redis = new RedisStore(context, connection, keys);
  const fallback = Fallback.of(counts, platform, policy);
  const outage = new Outage(context, connection, fallback);
  const backlog = fallback.backlogs.obtain(
    destination.key,
    () => new Backlog(platform, policy.name, fallback.table.clock),
  );
  const keeper = new Keeper(redis, connection, outage, fallback, backlog);
  context.observers.listeners.add('recovered', () => keeper.flush(), false);
  const guarded = new OutagePolicy(keeper, policy, outage, fallback);
  const drain = () => keeper.drain().then(() => redis.calls.drain());
  const backend: Backend = {
    store: policy.denyCacheMs > 0 ? new DenialCache(guarded, policy.denyCacheMs, platform.timers) : guarded,
    redis: { connection, keys, drain },
    target: destination.key,
    counts: `${destination.place} ${keys.keyspace}`,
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
  return policy.prefetchMs > 0 ? loadPrefetching()(backend, guarded.inBackground, context) : backend;
}
