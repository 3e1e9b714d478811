const { startRedis } = require('../support/redis');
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
