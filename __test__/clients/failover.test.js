// Clients of a cluster and of Sentinels, while servers fail.

const { connectCluster, connectSentinels, LIBRARIES } = require('../support/clients');
const { open, record, strictRedis } = require('../support/stores');
const { moveSlot, startCluster, startSentinels } = require('../support/topologies');
const { atOnce, until } = require('../support/util');

const ALL = [...LIBRARIES, 'iovalkey'];
const QUICK = { topologyRefreshOnReconnectionAttemptStrategy: 100 };
const IDS = 30;
const degradedIds = async (limiter) =>
  (await atOnce(IDS, (id) => limiter.consume(id))).flatMap(({ degraded }, id) => (degraded ? [id] : []));
const forEach = (limiters, task) => Promise.all(limiters.map(task));
const allOnRedis = (limiters) =>
  forEach(limiters, (limiter) => until(async () => (await degradedIds(limiter)).length === 0));

let cluster;
beforeAll(async () => {
  cluster = await startCluster({ replicas: true });
});

test('a slot that moves keeps its count', async () => {
  const limiters = await forEach(ALL, async (library) =>
    open(100, 600, {
      ...strictRedis(
        await connectCluster(library, cluster, { enableAutoPipelining: true, keyPrefix: 'app:' }),
      ),
      prefix: '',
    }),
  );
  const consume = () => forEach(limiters, (limiter) => limiter.consume('a'));
  await consume();
  const sizes = await forEach(cluster.primaries, ({ client }) => client.dbsize());
  const [from, to] = [1, 0].map((size) => cluster.primaries[sizes.indexOf(size)]);
  await moveSlot(await from.client.cluster('KEYSLOT', await from.client.randomkey()), from, to, consume);
  expect((await consume()).map(({ count }) => count).sort()).toEqual([7, 8, 9]);
  await to.client.flushall();
});

test('a frozen or dead shard degrades only its own ids, and its replica takes over', async () => {
  const [[shard], [heir]] = [cluster.primaries, cluster.replicas];
  await heir.client.config('SET', 'cluster-replica-no-failover', 'yes');
  const limiters = await forEach(ALL, async (library) =>
    open(1e6, 600, { redis: await connectCluster(library, cluster, QUICK), timeoutMs: 1000 }),
  );
  await allOnRedis(limiters);
  const events = limiters.map(record);
  const own = (await shard.client.keys('*'))
    .map((key) => Number(key.split(':').at(-1)))
    .sort((a, b) => a - b);
  expect(own.length).toBeGreaterThan(0);

  await shard.freeze();
  expect(await forEach(limiters, degradedIds)).toEqual(ALL.map(() => own));
  await shard.thaw();
  await allOnRedis(limiters);

  await shard.kill();
  expect(await forEach(limiters, degradedIds)).toEqual(ALL.map(() => own));
  await heir.client.cluster('FAILOVER', 'TAKEOVER');
  await allOnRedis(limiters);
  await until(() => events.every(({ length }) => length >= 4));
  expect(events).toEqual(
    ALL.map(() => ['STORE_TIMEOUT', 'recovered', expect.stringMatching(/^STORE_/), 'recovered']),
  );
});

test("Sentinel clients follow a failover, with the limiter's counts", async () => {
  const group = await startSentinels();
  const limiters = await forEach(ALL, async (library) =>
    open(1e6, 600, { redis: await connectSentinels(library, group), timeoutMs: 1000 }),
  );
  await allOnRedis(limiters);
  await forEach(limiters, (limiter) => limiter.consume('kept'));
  await until(async () => (await group.replica.client.dbsize()) === IDS + 1);
  await group.primary.kill();
  expect(await forEach(limiters, async (limiter) => (await degradedIds(limiter)).length)).toEqual(
    ALL.map(() => IDS),
  );
  await allOnRedis(limiters);
  expect(await forEach(limiters, (limiter) => limiter.peek('kept'))).toMatchObject(
    ALL.map(() => ({ count: 3, degraded: false })),
  );
});
