// Redis restarts empty while permits are held, and no call fails. No renewal is due within these tests.

const WasmLimiter = require('sliding-limiter/wasm');
const { close, connect, connectCluster, connectSentinels, openPool } = require('../support/clients');
const { startRedis } = require('../support/redis');
const { record, strictRedis } = require('../support/stores');
const { startCluster, startSentinels } = require('../support/topologies');
const { atOnce, sleep, until } = require('../support/util');
const { countOf, loss, open } = require('./support');

const LEASE = { name: 'jobs', leaseSeconds: 600 };
/** A cluster's node refuses commands for its first two seconds. */
const held = (server, { prefix }) => server.client.zcount(`${prefix}c1:jobs:a`, 0, '+inf').catch(() => 0);

async function restart(server, limiters = []) {
  // A command under way would fail, which makes an outage.
  await until(() => limiters.every((limiter) => limiter.stats().pending === 0));
  await server.kill();
  await server.start();
}

/** Five permits on each target outlive two restarts. It resolves to each limiter's events. */
async function expectWrittenBack(targets, findServer, more, Class) {
  const holders = await atOnce(targets.length, async (index) => {
    const options = { ...strictRedis(targets[index]), ...LEASE, ...more };
    // On a cluster, all of them lie on one node.
    options.prefix += '{app}';
    const limiter = open(5, options, Class);
    return {
      options,
      limiter,
      events: record(limiter),
      permits: await atOnce(5, () => limiter.acquire('a')),
    };
  });
  const server = await findServer();
  for (let round = 0; round < 2; round++) {
    await restart(
      server,
      holders.map(({ limiter }) => limiter),
    );
    for (const { options } of holders) await until(async () => (await held(server, options)) === 5, 15_000);
  }
  for (const { options, limiter, permits } of holders) {
    expect(permits.filter(({ signal }) => signal.aborted)).toEqual([]);
    await permits[0].release();
    await until(async () => (await held(server, options)) === 4);
    // The restarted server is stopped first, and a release would wait for it.
    await limiter.close();
  }
  return holders.flatMap(({ events }) => events);
}

const WAYS = {
  'our connection': (url) => url,
  ioredis: (url) => connect('ioredis', url),
  iovalkey: (url) => connect('iovalkey', url),
  'node-redis': (url) => connect('node-redis', url),
  'node-redis 5': (url) => connect('node-redis 5', url),
  'a pool': (url) => openPool(url),
};

describe.each(Object.keys(WAYS))('on %s', (way) => {
  test('the holders write their permits back, with no outage', async () => {
    const server = await startRedis();
    expect(await expectWrittenBack([await WAYS[way](server.url)], () => server)).toEqual([]);
  });

  test('a process that holds none sends nothing, and listens to nothing', async () => {
    const server = await startRedis();
    const redis = await WAYS[way](server.url);
    const listeners = () => redis.eventNames?.().map((name) => [name, redis.listenerCount(name)]);
    const before = listeners();
    await (await open(5, strictRedis(redis)).acquire('a')).release();
    expect(listeners()).toEqual(before);
    await restart(server);
    await sleep(400);
    expect([await server.commandStats('eval'), await server.otherClients()]).toMatchObject([
      { calls: 0 },
      typeof redis === 'string' ? 0 : expect.any(Number),
    ]);
  });
});

test.each(['memory', 'allow', 'deny'])('they do so under %s', async (onStoreError) => {
  const server = await startRedis();
  expect(await expectWrittenBack([server.url], () => server, { onStoreError })).toEqual([]);
});

test('they do so on wasm', async () => {
  const server = await startRedis();
  await expectWrittenBack(
    [await connect('ioredis', server.url)],
    () => server,
    {},
    WasmLimiter.ConcurrencyLimiter,
  );
});

test('they do so under Sentinels', async () => {
  const group = await startSentinels();
  await group.replica.kill();
  const libraries = ['ioredis', 'node-redis', 'node-redis 5'];
  const clients = await Promise.all(libraries.map((library) => connectSentinels(library, group)));
  const lender = await connectSentinels('node-redis 5', group);
  await expectWrittenBack([group.redis, ...clients, await lender.acquire()], () => group.primary);
  // node-redis cannot close once its primary is gone.
  await Promise.all([...clients, lender].map(close));
});

test('they do so on a cluster', async () => {
  const cluster = await startCluster({ primaries: 2 });
  const libraries = ['ioredis', 'node-redis', 'node-redis 5'];
  const clients = await Promise.all(libraries.map((library) => connectCluster(library, cluster)));
  const findServer = async () => cluster.nodes[(await cluster.nodes[0].client.dbsize()) > 0 ? 0 : 1];
  await expectWrittenBack([cluster.redis, ...clients], findServer);
});

test.each(['our connection', 'ioredis'])('on %s, they go before a call that comes at once', async (way) => {
  const server = await startRedis();
  const options = { ...strictRedis(await WAYS[way](server.url)), ...LEASE };
  const [holder, sibling] = [open(5, options), open(5, options)];
  await atOnce(5, () => holder.acquire('a'));
  for (const limiter of [holder, sibling, holder, sibling]) {
    await restart(server, [holder]);
    expect(await limiter.acquire('a')).toMatchObject({ allowed: false, count: 5 });
  }
  await holder.close();
});

test('a permit that was written back is still lost to a flush', async () => {
  const server = await startRedis();
  const options = { ...strictRedis(server.url), ...LEASE, leaseSeconds: 6 };
  const limiter = open(5, options);
  const permit = await limiter.acquire('a');
  await restart(server);
  await until(async () => (await held(server, options)) === 1);
  expect(await countOf(limiter, 'a')).toBe(1);
  await server.client.flushall();
  expect(await loss(permit)).toMatch('Redis no longer has it');
});
