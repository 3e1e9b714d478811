// One Redis server, failing in every way that it can.

const { once } = require('node:events');
const { LIBRARIES, startConnecting } = require('../support/clients');
const { startDistantProxy, startProxy } = require('../support/proxy');
const { REFUSED, startRedis, stoppedRedis } = require('../support/redis');
const { open, PATIENT, record } = require('../support/stores');
const { replicates } = require('../support/topologies');
const { admitted, atOnce, inTurn, sleep, until, verdicts } = require('../support/util');

const onRedisAgain = (limiter) => until(async () => !(await limiter.consume(Math.random())).degraded);

describe.each(['native', ...LIBRARIES])('%s', (way) => {
  const isNative = way === 'native';
  const via = (url) => (isNative ? url : startConnecting(way, url));

  test('the first call after construction is answered by Redis', async () => {
    const limiter = open(5, 60, { redis: via((await startRedis()).url), ...PATIENT });
    expect(await limiter.consume('a')).toMatchObject({ allowed: true, degraded: false });
  });

  test('absent at the start: limited per process with one warning, then on Redis with no call to prompt it', async () => {
    const server = await stoppedRedis();
    const limiter = open(2, 60, { redis: via(server.url), ...(isNative && PATIENT) });
    const decisions = await inTurn(3, () => limiter.consume('a'));
    expect(decisions).toMatchObject([true, true, false].map((allowed) => ({ allowed, degraded: true })));
    const cause = isNative ? REFUSED : 'the client did not connect';
    const message = new RegExp(
      `127.0.0.1:${server.port}: ${cause}.*limiting per process.*'2/60000'.*'memory'`,
    );
    expect(warnings()).toEqual([{ code: 'DEGRADED', message: expect.stringMatching(message) }]);

    await Promise.all([once(limiter, 'recovered'), server.start()]);
    expect(await limiter.consume('a')).toMatchObject({ allowed: true, count: 1, degraded: false });
  });

  test('killed: pending calls settle, and it recovers', async () => {
    const server = await startRedis();
    // Only ioredis holds on to them, to send them again.
    const timeoutMs = way === 'ioredis' ? 1000 : 600_000;
    const limiter = open(1000, 60, { redis: via(server.url), timeoutMs });
    const events = record(limiter);
    await limiter.ready();
    await server.freeze();
    const pending = atOnce(5000, () => limiter.consume('a'));
    await server.kill();
    const decisions = await pending;
    expect([admitted(decisions), decisions.every(({ degraded }) => degraded)]).toEqual([1000, true]);
    expect(limiter.stats()).toMatchObject({ degraded: 5000, storeErrors: 5000, pending: 0, keys: 1 });
    await server.start();
    await onRedisAgain(limiter);
    expect([events, warnings()]).toEqual([
      [
        way === 'ioredis' ? expect.stringMatching(/^STORE_(TIMEOUT|UNAVAILABLE)/) : 'STORE_UNAVAILABLE',
        'recovered',
      ],
      [],
    ]);
  });

  test('frozen: calls settle at the timeout, later ones at once, and unsent ones never run', async () => {
    const server = await startRedis();
    const limiter = open(1e6, 600, { redis: via(server.url), timeoutMs: 1000 });
    const patient = open(1e6, 600, { redis: via(server.url), ...PATIENT });
    await onRedisAgain(limiter);
    const events = record(limiter);
    await server.freeze();
    const start = performance.now();
    const decisions = await atOnce(20_000, () => limiter.consume('a'));
    expect(performance.now() - start).toBeGreaterThanOrEqual(1000);
    expect(decisions.every(({ degraded }) => degraded)).toBe(true);
    // If each of these waited for the timeout, the test itself would time out.
    expect(admitted(await inTurn(200, () => limiter.consume('later')))).toBe(200);

    await server.thaw();
    await onRedisAgain(limiter);
    // 32 script calls of 128 can be on the wire.
    expect((await patient.peek('a')).count).toBeLessThanOrEqual(4096);
    expect((await patient.peek('later')).count).toBe(0);
    expect(events).toEqual(['STORE_TIMEOUT', 'recovered']);
  });

  test('frozen before the first connection: calls settle and never run', async () => {
    const server = await startRedis();
    await server.freeze();
    const limiter = open(5, 600, { redis: via(server.url), timeoutMs: 100 });
    expect((await limiter.consume('a')).degraded).toBe(true);
    await server.thaw();
    await onRedisAgain(limiter);
    expect(await server.client.keys('*:a')).toEqual([]);
  });

  test('each limiter on a shared connection keeps its own timeout', async () => {
    const server = await startRedis();
    const redis = via(server.url);
    const [hasty, patient] = [50, 60_000].map((timeoutMs) => open(5, 600, { redis, timeoutMs }));
    await patient.ready();
    await server.freeze();
    const slow = patient.consume('a');
    expect((await hasty.consume('b')).degraded).toBe(true);
    await server.thaw();
    expect(await slow).toMatchObject({ degraded: false, count: 1 });
  });

  test('SCRIPT FLUSH under load loses and doubles nothing', async () => {
    const server = await startRedis();
    const limiter = open(1e6, 600, { redis: via(server.url), onStoreError: 'throw', ...PATIENT });
    let [flushing, calls] = [true, 0];
    const load = atOnce(200, async () => {
      for (; flushing; calls++) await limiter.consume('a');
    });
    await until(
      async () => (await server.client.script('FLUSH')) && (await server.commandStats('eval')).calls > 100,
    );
    flushing = false;
    await load;
    expect((await limiter.peek('a')).count).toBe(calls);
  });

  describe('a refusal gets the policy, names its cause once, and ends when mended', () => {
    const acl = (...rules) => ['ACL', 'SETUSER', 'app', ...rules];
    test.each([
      ['maxmemory', ['CONFIG', 'SET', 'maxmemory', '1'], ['CONFIG', 'SET', 'maxmemory', '0'], /OOM/],
      // A client tells the app of a failed login itself.
      ...(isNative ? [['a wrong password', acl('resetpass', '>other'), acl('>hunter2'), /WRONGPASS/]] : []),
      ['no grant for scripts', acl('-evalsha'), acl('+evalsha'), /NOPERM.*evalsha/],
      [
        'no grant for a clock',
        acl('-time', '-pttl'),
        acl('+time'),
        /can't run this command|to run the 'time'/,
      ],
      ['no grant for writes', acl('-set'), acl('+set'), /can't run this command|no permissions/],
      ['no grant for the keys', acl('resetkeys', '~other:*'), acl('~sl:*'), /NOPERM.*key/],
    ])('%s', async (_, harm, mend, cause) => {
      const server = await startRedis({ config: ['user app on >hunter2 ~sl:* +@all'] });
      await server.client.call(...harm);
      const limiter = open(2, 600, {
        redis: via(server.url.replace('//', '//app:hunter2@')),
        ...PATIENT,
      });
      const decisions = await inTurn(5, async () => (await limiter.peek('a')) && limiter.consume('a'));
      expect(decisions).toMatchObject(
        [true, true, false, false, false].map((allowed) => ({ allowed, degraded: true })),
      );
      expect(warnings()).toEqual([{ code: 'DEGRADED', message: expect.stringMatching(cause) }]);
      expect(warnings()[0].message).not.toContain('hunter2');
      expect(await server.client.dbsize()).toBe(0);

      const events = record(limiter);
      await server.client.call(...mend);
      await onRedisAgain(limiter);
      expect(events).toEqual(['recovered']);
    });
  });

  test("an ACL that forbids one limiter's keys leaves the others on Redis", async () => {
    const server = await startRedis({ config: ['user default on nopass ~good:* +@all'] });
    const redis = via(server.url);
    const limiters = ['good:', 'bad:'].map((prefix) => open(99, 600, { redis, prefix, ...PATIENT }));
    const events = limiters.map(record);
    const decisions = (await inTurn(3, () => atOnce(10, (index) => limiters[index % 2].consume('a')))).flat();
    expect(decisions.map(({ degraded }) => degraded)).toEqual(decisions.map((_, index) => index % 2 === 1));
    expect(events).toEqual([[], ['STORE_REFUSED']]);
  });

  test.each([
    ['compact', 'sl:v1:1/600000:600000:bad', ['SET', 'text']],
    ['compact', 'sl:v1:1/600000:600000:bad', ['SET', '']],
    ['compact', 'sl:v1:1/600000:600000:bad', ['SET', 'long'.repeat(50)]],
    ['compact', 'sl:v1:1/600000:600000:bad', ['SADD', 'member']],
    ['compact', 'sl:v1:1/600000:600000:bad', ['RPUSH', 'short']],
    ['compact', 'sl:v1:1/600000:600000:bad', ['RPUSH', 'long'.repeat(50)]],
    ['zset', 'rate_limit:bad', ['SET', 'text']],
  ])(
    "somebody else's value under one id's key (%s, row %#) gets only that id the policy",
    async (layout, key, [command, value]) => {
      const server = await startRedis();
      await server.client.call(command, key, value);
      const before = await server.client.dumpBuffer(key);
      const limiter = open(1, 600, { redis: via(server.url), layout, ...PATIENT });
      const events = record(limiter);
      const decisions = await Promise.all(['a', 'bad', 'b', 'bad'].map((id) => limiter.consume(id)));
      expect(decisions.map(({ degraded }) => degraded)).toEqual([false, true, false, true]);
      expect(verdicts(decisions)).toEqual([true, true, true, false]);
      await expect(limiter.reset('bad')).rejects.toMatchObject({ code: 'WRONG_TYPE' });
      expect([await server.client.dumpBuffer(key), await server.client.pttl(key)]).toEqual([before, -1]);
      expect([events, warnings()]).toMatchObject([[], [{ code: 'WRONG_TYPE' }]]);
    },
  );

  test('an event loop that is blocked for 2 s with calls in flight is no outage', async () => {
    const limiter = open(1000, 600, { redis: via((await startRedis()).url), timeoutMs: 1000 });
    await onRedisAgain(limiter);
    const pending = atOnce(100, () => limiter.consume('a'));
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2000);
    expect(await pending).toMatchObject(
      Array.from({ length: 100 }, (_, index) => ({ count: index + 1, degraded: false })),
    );
  });
});

test('a long absence does not make reconnection slow', async () => {
  const server = await startRedis({ password: 'right' });
  const limiter = open(2, 60, { redis: { port: server.port, password: 'wrong' }, ...PATIENT });
  await limiter.consume('a');
  // Pauses that kept doubling would take minutes to get this far.
  await until(async () => Number(await server.info('total_connections_received')) > 15);
});

test('a call whose reply is lost is counted once', async () => {
  const proxy = await startProxy(await startRedis());
  const limiter = open(5, 600, { redis: proxy.url, ...PATIENT });
  await limiter.ready();
  proxy.dropReplies = true;
  expect((await limiter.consume('a')).degraded).toBe(true);
  proxy.dropReplies = false;
  await onRedisAgain(limiter);
  expect(await limiter.peek('a')).toMatchObject({ count: 1, degraded: false });
});

test('Redis closing an idle connection is no outage', async () => {
  const server = await startRedis();
  const limiter = open(5, 600, { redis: server.url, ...PATIENT });
  const events = record(limiter);
  await limiter.consume('a');
  await server.client.config('SET', 'timeout', 1);
  await until(async () => (await server.otherClients()) === 0);
  await sleep(100);
  expect([await limiter.consume('a'), events]).toMatchObject([{ count: 2, degraded: false }, []]);
});

test('a primary demoted with its sockets open: reconnects to the address and resumes', async () => {
  const [old, next] = await atOnce(2, () => startRedis());
  const proxy = await startProxy(old);
  const limiter = open(5, 600, { redis: proxy.url, ...PATIENT });
  await limiter.consume('a');
  await old.client.replicaof(next.host, next.port);
  await replicates(old);
  proxy.server = next;
  await onRedisAgain(limiter);
  expect(warnings()).toMatchObject([{ message: expect.stringContaining('READONLY') }]);
  expect(await next.client.dbsize()).toBe(1);
});

test('a burst that takes Redis longer than the timeout is no outage, and stays exact', async () => {
  const proxy = await startDistantProxy(await startRedis(), 100);
  const limiter = open(50, 600, { redis: proxy.url, timeoutMs: 1500 });
  await onRedisAgain(limiter);
  const start = performance.now();
  const decisions = await atOnce(100_000, (index) => limiter.consume(index % 1000));
  expect(performance.now() - start).toBeGreaterThan(1500);
  expect([admitted(decisions), decisions.some(({ degraded }) => degraded)]).toEqual([50_000, false]);
});

test('calls past the cap on pending ones are denied at once, and the rest stay exact', async () => {
  const server = await startRedis();
  const limiter = open(10, 600, { redis: server.url, timeoutMs: 60_000 });
  const events = record(limiter);
  await limiter.ready();
  await server.freeze();
  const pending = atOnce(250_000, () => limiter.consume('a'));
  expect(await limiter.consume('b')).toMatchObject({ allowed: false, degraded: true, retryAfterMs: 1000 });
  expect(limiter.stats().pending).toBe(250_000);
  await server.thaw();
  expect(admitted(await pending)).toBe(10);
  expect([events, warnings()]).toMatchObject([[], [{ code: 'QUEUE_FULL' }]]);
});
