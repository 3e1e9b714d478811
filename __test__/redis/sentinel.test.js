const { open, PATIENT, record, strictRedis } = require('../support/stores');
const { startSentinels } = require('../support/topologies');
const { inTurn, until, verdicts } = require('../support/util');

const replicated = (replica, key) => until(() => replica.client.exists(key));
const KEY = 'sl:v1:api:600000:';

/** Spends until a call lands on `server`. */
function followsTo(limiter, server) {
  return until(async () => {
    const id = Math.random();
    const { degraded } = await limiter.consume(id);
    return !degraded && (await server.info('role')) === 'master' && server.client.exists(KEY + id);
  });
}

test.each(['kill', 'freeze'])('follows a failover after a %s, with the counts', async (harm) => {
  const { primary, replica, redis } = await startSentinels({ password: 'one', sentinelPassword: 'two' });
  const limiter = open(2, 600, { redis, name: 'api', timeoutMs: 2000 });
  await limiter.ready();
  const events = record(limiter);
  await limiter.consume('a');
  await replicated(replica, `${KEY}a`);
  await primary[harm]();
  expect((await limiter.consume('b')).degraded).toBe(true);
  await followsTo(limiter, replica);
  expect(verdicts(await inTurn(2, () => limiter.consume('a')))).toEqual([true, false]);
  expect(events).toEqual([expect.stringMatching(/^STORE_/), 'recovered']);
});

test('follows a failover on request', async () => {
  const { replica, sentinels, redis } = await startSentinels();
  const limiter = open(2, 600, { redis, name: 'api', ...PATIENT });
  await limiter.ready();
  await until(() => sentinels[0].client.call('SENTINEL', 'FAILOVER', 'main').catch(() => false));
  await followsTo(limiter, replica);
});

test('one Sentinel that answers is enough to start, and none is needed after that', async () => {
  const { sentinels, redis } = await startSentinels();
  await sentinels[0].kill();
  sentinels[1].freeze();
  const limiter = open(2, 600, strictRedis(redis));
  await limiter.consume('a');
  await sentinels[2].kill();
  expect((await limiter.consume('a')).count).toBe(2);
});

test("names a wrong primary's name and a missing Sentinel password", async () => {
  const { redis } = await startSentinels({ sentinelPassword: 'two' });
  const ready = (change) => open(2, 600, strictRedis({ ...redis, ...change })).ready();
  await expect(ready({ name: 'other' })).rejects.toThrow('the Sentinel knows no primary named "other"');
  await expect(ready({ sentinelPassword: undefined })).rejects.toThrow('NOAUTH');
});
