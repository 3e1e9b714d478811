// A limiter's stack on Redis: prefetching, around the denial cache, around the outage policy, around the store.

import { PEEK, plainRequest } from '../../model/request';
import type { Backend } from '../backend';
import { DenialCache } from '../denial-cache';
import { Fallback } from '../outage/fallback';
import { Keeper } from '../outage/keeper';
import { OutagePolicy } from '../outage/policy';
import { Outage } from '../outage/state';
import type { withPrefetching } from '../prefetch/prefetcher';
import type { StoreContext } from '../store';
import { RedisStore } from './store';

export function openRedis(context: StoreContext, loadPrefetching: () => typeof withPrefetching): Backend {
  const { platform, policy } = context;
  const redis = new RedisStore(context);
  const fallback = Fallback.of(redis.sharedCounts, platform, policy);
  const outage = new Outage(context, redis.connection, fallback);
  const keeper = new Keeper(redis, outage, fallback);
  const { backlog } = keeper;
  const answering = new OutagePolicy(keeper);
  context.observers.onRecovery(() => backlog.sendAll());
  const backend: Backend = {
    store:
      policy.denyCacheMs > 0 ? new DenialCache(answering, policy.denyCacheMs, platform.timers) : answering,
    keeper,
    target: redis.target,
    counts: redis.counts,
    keyspace: () => redis.keys.keyspace,
    fallbackName: () => fallback.table.name,
    leavePlace: (id, request) => redis.leavePlace(id, request),
    ready: () => outage.watch(redis.rehearse(plainRequest(policy, PEEK)), true),
    async close() {
      await keeper.drain();
      await backlog.leave(keeper);
      await redis.close();
      outage.close();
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
