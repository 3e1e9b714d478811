const Redis = require('ioredis');
const { stopLater } = require('../support/cleanup');
const { startProxy } = require('../support/proxy');
const { startRedis, stoppedRedis } = require('../support/redis');
const { record, strictRedis } = require('../support/stores');
const { admitted, atOnce, sleep, until, verdicts } = require('../support/util');
const { askReleased, countOf, loss, open } = require('./support');

const KEY = 'sl:c1:2:a';
const held = (server) => server.client.zcount(KEY, 0, '+inf');

describe('with Redis down', () => {
  const down = async (onStoreError) => open(2, { redis: (await stoppedRedis()).url, onStoreError });

  test.each([
    ['memory', [true, true, false]],
    ['allow', [true, true, true]],
    ['deny', [false, false, false]],
  ])('%s answers acquire, and wait goes on until that allows', async (onStoreError, expected) => {
    const limiter = await down(onStoreError);
    const permits = await atOnce(3, () => limiter.acquire('a'));
    expect([verdicts(permits), limiter.stats().degraded]).toEqual([expected, 3]);
    await expect(limiter.ready()).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
    const waiting = limiter.wait('a', { signal: AbortSignal.timeout(500) }).catch(({ code }) => code);
    await permits[0].release();
    expect(await waiting).toEqual(expected[0] ? expect.objectContaining({ degraded: true }) : 'ABORTED');
    expect(warnings().map(({ code }) => code)).toEqual(['DEGRADED']);
  });

  test('throw rejects acquire, ready and every wait', async () => {
    const limiter = await down('throw');
    const calls = [limiter.acquire('a'), limiter.ready(), limiter.wait('a'), limiter.wait('a')];
    const codes = (await Promise.allSettled(calls)).map(({ reason }) => reason.code);
    expect(codes).toEqual(Array(4).fill('STORE_UNAVAILABLE'));
  });
});

test("the fallback counts a process's permits against its share, and Redis adopts them", async () => {
  const server = await startRedis();
  const [first, second] = [0, 1].map(() => open(6, { name: '2', redis: server.url, outageShare: 0.5 }));
  const events = record(second);
  await first.acquire('a');
  await server.kill();
  const permits = await atOnce(4, () => second.acquire('a'));
  expect([admitted(permits), permits[0].limit]).toEqual([2, 3]);
  await server.start();
  await until(async () => (await held(server)) >= 2 && events.includes('recovered'));
  const before = await held(server);
  await permits[0].release();
  expect([await held(server), permits[1].signal.aborted]).toEqual([before - 1, false]);
});

test.each(['memory', 'allow'])('under %s a held permit outlives an outage', async (onStoreError) => {
  const server = await startRedis();
  const permit = await open(2, { redis: server.url, leaseSeconds: 1.5, onStoreError }).acquire('a');
  await server.kill();
  await sleep(1800);
  await server.start();
  await until(async () => (await held(server)) === 1);
  expect([permit.degraded, permit.signal.aborted]).toEqual([false, false]);
});

test('a held permit outlives a restart between two renewals, if a call noticed it', async () => {
  const server = await startRedis();
  const limiter = open(2, { redis: server.url, leaseSeconds: 6 });
  const permit = await limiter.acquire('a');
  await server.kill();
  await limiter.acquire('b');
  await server.start();
  await until(async () => permit.signal.aborted || (await held(server)) === 1);
  expect(permit.signal.aborted).toBe(false);
});

test.each(['deny', 'throw'])('under %s a held permit is lost with its lease', async (onStoreError) => {
  const server = await startRedis();
  const permit = await open(2, { redis: server.url, leaseSeconds: 1, onStoreError }).acquire('a');
  await server.freeze();
  // This timer is due when Redis would free the permit, at the earliest.
  await sleep(1000);
  expect(permit.signal.aborted).toBe(true);
  expect(await loss(permit)).toMatch('could not be renewed');
  await permit.release();
});

test.each([
  ['timeoutMs', { timeoutMs: 300 }],
  ['maxWaitMs', { timeoutMs: 20_000, maxWaitMs: 300 }],
])('an acquire that Redis runs after %s leaks nothing', async (_, bounds) => {
  const server = await startRedis();
  const limiter = open(2, { redis: server.url, leaseSeconds: 600, onStoreError: 'deny', ...bounds });
  await limiter.ready();
  await server.freeze();
  expect(await limiter.acquire('a')).toMatchObject({ allowed: false, degraded: true });
  await server.thaw();
  await until(async () => (await server.client.zcount(KEY, '-inf', 0)) === 1);
  // Nor if it comes later still.
  const [token] = await server.client.zrange(KEY, 0, 0);
  expect(await askReleased(server, KEY, 600_000, 2, token, 'claim', token)).toEqual([0, 0]);
  expect(await server.client.pttl(KEY)).toBeGreaterThan(0);
});

test('a release that Redis refused is tried again', async () => {
  const server = await startRedis();
  const limiter = open(2, { redis: server.url, leaseSeconds: 600, onStoreError: 'throw' });
  const permit = await limiter.acquire('a');
  await server.client.acl('SETUSER', 'default', '-evalsha');
  await permit.release();
  expect(await held(server)).toBe(1);
  await server.client.acl('SETUSER', 'default', '+evalsha');
  await until(async () => (await held(server)) === 0);
});

test('an acquire that the client sends again takes one place', async () => {
  const server = await startRedis();
  const proxy = await startProxy(server);
  const client = new Redis(proxy.url).on('error', () => {});
  stopLater(() => client.disconnect());
  const limiter = open(2, strictRedis(client));
  await limiter.ready();
  const before = (await server.commandStats('evalsha')).calls;
  proxy.dropReplies = true;
  client.once('close', () => {
    proxy.dropReplies = false;
  });
  expect(await limiter.acquire('a')).toMatchObject({ allowed: true, count: 1 });
  expect((await server.commandStats('evalsha')).calls - before).toBe(2);
  expect(await countOf(limiter, 'a')).toBe(1);
});
