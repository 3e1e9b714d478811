const { REFUSED, startRedis, stoppedRedis } = require('../support/redis');
const { open, PATIENT, record, strictRedis } = require('../support/stores');
const { moveSlot, startCluster } = require('../support/topologies');
const { admitted, atOnce, inTurn, until } = require('../support/util');

const KEY = 'sl:v1:api:600000:';
const make = (limit, redis, options) => open(limit, 600, { redis, name: 'api', ...PATIENT, ...options });

/** An id that lives on each primary, by the ranges that startCluster gives them. */
async function idPerPrimary(primaries) {
  const ids = [];
  for (let id = 0; Object.keys(ids).length < primaries.length; id++) {
    const slot = await primaries[0].client.cluster('KEYSLOT', KEY + id);
    ids[Math.floor((slot * primaries.length) / 16384)] = id;
  }
  return ids;
}

test('ids spread over all primaries, whatever braces they or the name hold', async () => {
  const { primaries, redis } = await startCluster();
  const limiter = open(1, 600, { ...strictRedis(redis), name: '{api}' });
  expect(admitted(await atOnce(3000, (index) => limiter.consume(`{same}${index}`)))).toBe(3000);
  for (const node of primaries) {
    expect(await node.client.dbsize()).toBeGreaterThan(800);
    expect(await node.info('errorstat_MOVED')).toBeUndefined();
  }
});

test('counts stay exact while their slot moves back and forth under load', async () => {
  const { primaries, redis } = await startCluster();
  const limiter = make(1e6, redis, { onStoreError: 'throw' });
  const [id] = await idPerPrimary(primaries);
  const slot = await primaries[0].client.cluster('KEYSLOT', KEY + id);
  let [moving, calls] = [true, 0];
  const load = atOnce(50, async () => {
    for (; moving; calls++) await limiter.consume(id);
  });
  const moreCalls = () => {
    const goal = calls + 500;
    return until(() => calls > goal);
  };
  for (const [from, to] of [primaries.slice(0, 2), primaries.slice(1), [primaries[2], primaries[0]]]) {
    await moveSlot(slot, from, to, moreCalls);
    await moreCalls();
  }
  moving = false;
  await load;
  expect((await limiter.peek(id)).count).toBe(calls);
  expect(await primaries[0].info('errorstat_ASK')).toBeDefined();
});

test.each(['kill', 'freeze'])('after a %s of one shard, only its own ids degrade', async (harm) => {
  const { primaries, redis } = await startCluster();
  const limiter = make(100, redis, { timeoutMs: 2000 });
  const ids = await idPerPrimary(primaries);
  const round = async () =>
    (await atOnce(3, (index) => limiter.consume(ids[index]))).map(({ degraded }) => degraded);
  await until(async () => !(await round()).includes(true));
  const events = record(limiter);
  // It is the only node that the limiter was given.
  await primaries[0][harm]();
  expect(await inTurn(20, round)).toEqual(Array(20).fill([true, false, false]));
  expect(events).toHaveLength(1);
  await (harm === 'kill' ? primaries[0].start() : primaries[0].thaw());
  await until(async () => !(await round()).includes(true));
  await until(() => events.at(-1) === 'recovered');
});

test('a shard that refused writes has recovered after one good write, with no later call', async () => {
  const { primaries, redis } = await startCluster();
  const limiter = make(100, redis);
  const [onFull, onWell] = await idPerPrimary(primaries);
  const events = record(limiter);
  await primaries[0].client.config('SET', 'maxmemory', 1);
  for (const id of [onFull, onWell, onFull]) await limiter.consume(id);
  await primaries[0].client.config('SET', 'maxmemory', 0);
  expect((await limiter.consume(onFull)).degraded).toBe(false);
  await until(() => events.length > 1);
  expect(events).toEqual(['STORE_REFUSED', 'recovered']);
});

test.each([
  ['a crash', (primary) => primary.kill()],
  ['a request', (_, replica) => replica.client.cluster('FAILOVER')],
])('follows a failover after %s, with the counts', async (_, cause) => {
  const { primaries, replicas, redis } = await startCluster({ replicas: true });
  const limiter = make(5, redis);
  const [id] = await idPerPrimary(primaries);
  await limiter.consume(id, { cost: 3 });
  await until(() => replicas[0].client.dbsize());
  await cause(primaries[0], replicas[0]);
  await until(async () => (await replicas[0].info('role')) === 'master');
  await until(async () => !(await limiter.peek(id)).degraded);
  expect(await limiter.consume(id)).toMatchObject({ count: 4, degraded: false });
});

test.each([
  ['MOVED', 3],
  ['CROSSSLOT', 1],
])('an endpoint given as a single server works though it answers %s', async (code, primaries) => {
  const { nodes } = await startCluster({ primaries });
  const limiter = make(2, nodes[0].url, { onStoreError: 'throw' });
  expect(admitted(await atOnce(900, (index) => limiter.consume(index % 300)))).toBe(600);
  expect(await nodes[0].info(`errorstat_${code}`)).toBeDefined();
});

test('a single server given as a cluster is named', async () => {
  const { url } = await startRedis();
  await expect(make(2, { cluster: [url] }).ready()).rejects.toThrow('cluster support disabled');
});

test.each(['runs on', 'is shut down'])(
  'follows a reshard that it slept through, if the emptied node %s',
  async (fate) => {
    const { primaries, redis } = await startCluster({ primaries: 2 });
    const [leaver, heir] = primaries;
    const limiter = make(5, redis);
    const [id] = await idPerPrimary(primaries);
    await limiter.peek(id);
    const slots = Array.from({ length: 8192 }, (_, slot) => slot);
    await leaver.client.cluster('RESET', 'SOFT');
    await heir.client.cluster('FORGET', leaver.id);
    await heir.client.cluster('ADDSLOTS', slots);
    if (fate === 'is shut down') await leaver.kill();
    await until(async () => !(await limiter.consume(id)).degraded);
    expect(await heir.client.exists(KEY + id)).toBe(1);
  },
);

test('an address that cannot be reached is traced to who announced it', async () => {
  const hidden = await stoppedRedis();
  const { nodes, redis } = await startCluster({
    primaries: 1,
    config: [`cluster-announce-port ${hidden.port}`],
  });
  await expect(make(2, redis).ready()).rejects.toThrow(
    new RegExp(`${hidden.port}: ${REFUSED}.*:${nodes[0].port} announced.*client with its own address map`),
  );
});

test.each(['hostname', 'unknown-endpoint'])(
  'nodes that should go by %s, and have none, are found',
  async (type) => {
    const { primaries, redis } = await startCluster({ primaries: 2 });
    // Redis 6 has no such setting.
    for (const { client } of primaries)
      await client.config('SET', 'cluster-preferred-endpoint-type', type).catch(() => {});
    const limiter = make(1, redis, { onStoreError: 'throw' });
    expect(admitted(await atOnce(50, (id) => limiter.consume(id)))).toBe(50);
  },
);

test("a database works on a cluster that has them, as Valkey 9 does, and gets the server's refusal elsewhere", async () => {
  const hasDatabases = Number.parseInt(await (await startRedis()).info('valkey_version'), 10) >= 9;
  const { primaries, redis } = await startCluster({
    primaries: 2,
    config: hasDatabases ? ['cluster-databases 4'] : [],
  });
  const limiter = make(1, { ...redis, db: 3 }, { onStoreError: 'throw' });
  const spending = atOnce(50, (id) => limiter.consume(id));
  if (!hasDatabases) return expect(spending).rejects.toThrow('SELECT is not allowed in cluster mode');
  await spending;
  for (const { client } of primaries) expect((await client.info('keyspace')).match(/db\d/g)).toEqual(['db3']);
});
