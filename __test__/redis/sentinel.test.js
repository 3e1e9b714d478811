const { startRedis } = require('../support/redis');
const { open, PATIENT, record, strictRedis } = require('../support/stores');
const { startSentinels } = require('../support/topologies');
const { increment, openTransport } = require('../support/transport');
const { atOnce, inTurn, until, verdicts } = require('../support/util');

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

const subscribers = async ({ client }) => (await client.client('LIST')).match(/ sub=2 /g)?.length ?? 0;
const failOver = ({ client }) => until(() => client.call('SENTINEL', 'FAILOVER', 'main').catch(() => false));

test('follows a failover on request from its announcement, by a Sentinel that it was not given', async () => {
  const { replica, sentinels, redis } = await startSentinels();
  const grants =
    '+sentinel|get-master-addr-by-name +sentinel|sentinels +subscribe &+switch-master &+promoted-slave';
  for (const { client } of sentinels)
    await client.acl('SETUSER', 'app', 'on', '>two', 'resetchannels', ...grants.split(' '));
  const limiter = open(1, 600, {
    redis: { ...redis, sentinels: [redis.sentinels[0]], sentinelUsername: 'app', sentinelPassword: 'two' },
    name: 'api',
    ...PATIENT,
  });
  await limiter.ready();
  const events = record(limiter);
  await atOnce(3, (index) => until(() => subscribers(sentinels[index])));
  await sentinels[0].kill();
  await failOver(sentinels[1]);
  // With no call and no fault, only the announcement can bring it here.
  await until(async () => /cmd=role/.test(await replica.client.client('LIST')));
  await limiter.consume('a');
  expect([await replica.client.exists(`${KEY}a`), events]).toEqual([1, []]);
});

test('follows a failover on request as a user who may only ask for the primary', async () => {
  const { replica, sentinels, redis } = await startSentinels();
  for (const { client } of sentinels)
    await client.acl('SETUSER', 'app', 'on', '>two', '+sentinel|get-master-addr-by-name');
  const login = { sentinelUsername: 'app', sentinelPassword: 'two' };
  const limiter = open(2, 600, { redis: { ...redis, ...login }, name: 'api', ...PATIENT });
  await limiter.ready();
  await failOver(sentinels[0]);
  await followsTo(limiter, replica);
});

test('sends nothing to a replica that a Sentinel takes for the primary', async () => {
  const primary = await startRedis();
  const replica = await startRedis({
    config: [`replicaof 127.0.0.1 ${primary.port}`, 'replica-read-only no'],
  });
  const sentinel = await startRedis({
    sentinel: true,
    config: [`sentinel monitor main 127.0.0.1 ${replica.port} 2`],
  });
  const outcome = await openTransport({ sentinels: [sentinel.url], name: 'main' }).one(increment('a'));
  expect(outcome).toMatchObject({ message: expect.stringContaining('ROLE'), mayHaveRun: false });
});

test('one Sentinel that answers is enough to start, and none is needed after that', async () => {
  const { sentinels, redis } = await startSentinels();
  await sentinels[0].kill();
  await sentinels[1].freeze();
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
