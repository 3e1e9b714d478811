// Many permits, calls or waiters. The benchmark times these; here their work is counted.

const { connect } = require('../support/clients');
const { inProcess } = require('../support/processes');
const { startDistantProxy, startProxy } = require('../support/proxy');
const { startRedis } = require('../support/redis');
const { PATIENT, strictRedis } = require('../support/stores');
const { admitted, atOnce, until } = require('../support/util');
const { countOf, open } = require('./support');

let server;
beforeEach(async () => {
  server = await startRedis();
});

test('the renewals of many ids share commands, and do not all come at once', async () => {
  const sizes = [];
  const rewrite = (words) => {
    if (words[0] === 'EVALSHA') sizes.push({ keys: Number(words[2]), at: performance.now() });
    return words;
  };
  const limiter = open(1, { ...strictRedis((await startProxy(server, { rewrite })).url), leaseSeconds: 12 });
  await atOnce(10_000, (id) => limiter.acquire(id));
  sizes.length = 0;
  await until(() => sizes.reduce((sum, { keys }) => sum + keys, 0) >= 10_000);
  expect(sizes.length).toBeLessThan(50);
  // Of 40 random times in 4 s, the middle half never fall within 200 ms.
  expect(sizes[30].at - sizes[10].at).toBeGreaterThan(200);
  expect(limiter.stats()).toMatchObject({ held: 10_000, lost: 0 });
});

test('a held permit takes under 2 kB', async () => {
  const hold = async ({ ConcurrencyLimiter }, options) => {
    const [limiter, heap] = [
      new ConcurrencyLimiter(1, options),
      () => gc() ?? process.memoryUsage().heapUsed,
    ];
    await limiter.ready();
    const before = heap();
    const permits = await Promise.all(
      Array.from({ length: 20_000 }, (_, id) => limiter.acquire(`job:${id}`)),
    );
    return (heap() - before) / permits.length;
  };
  const { result } = await inProcess(hold, strictRedis(server.url), { flags: ['--expose-gc'] });
  expect(result).toBeLessThan(2000);
});

test('after a restart, every one of many permits is back before a new call is decided', async () => {
  const limiter = open(1, { ...strictRedis(server.url), leaseSeconds: 600 });
  await atOnce(5000, (id) => limiter.acquire(id));
  await until(() => limiter.stats().pending === 0);
  await server.kill();
  await server.start();
  expect(admitted(await atOnce(5000, (id) => limiter.acquire(4999 - id)))).toBe(0);
});

test('past the cap, acquire is refused at once, and a release is not', async () => {
  const limiter = open(1, { redis: server.url, ...PATIENT });
  const permit = await limiter.acquire('held');
  await server.freeze();
  const waiting = atOnce(250_000, () => limiter.acquire('a'));
  expect(await limiter.acquire('b')).toMatchObject({ allowed: false, degraded: true });
  const releasing = permit.release();
  expect([limiter.stats().pending, warnings().map(({ code }) => code)]).toEqual([250_001, ['QUEUE_FULL']]);
  await server.thaw();
  await releasing;
  // It went ahead of nearly all of them.
  expect(limiter.stats().pending).toBeGreaterThan(100_000);
  expect([admitted(await waiting), await countOf(limiter, 'held')]).toEqual([1, 0]);
});

test.each([
  ['our connection', (url) => url],
  ['ioredis', (url) => connect('ioredis', url)],
])('on %s, a permit outlives a queue that is longer than its lease', async (_, way) => {
  const { url } = await startDistantProxy(server, 300);
  const limiter = open(1, { ...strictRedis(await way(url)), leaseSeconds: 6, onStoreError: 'deny' });
  const permit = await limiter.acquire('a');
  // At 4,096 calls a round trip, these take over 7 s. Made in one turn, they could stall a busy machine for a lease.
  const floods = [];
  while (floods.length < 20) {
    floods.push(atOnce(5000, () => limiter.acquire('a')));
    await new Promise(setImmediate);
  }
  expect(admitted((await Promise.all(floods)).flat())).toBe(0);
  expect([permit.signal.aborted, await countOf(limiter, 'a')]).toEqual([false, 1]);
});

test('an acquire that maxWaitMs ends before it has left costs Redis nothing', async () => {
  const limiter = open(1, { ...strictRedis(server.url), maxWaitMs: 300, onStoreError: 'deny' });
  // The limiter learns here that its keys may share a command.
  await until(async () => !(await atOnce(50, (id) => limiter.acquire(id, { limit: 0 }))).at(-1).degraded);
  await server.freeze();
  expect(admitted(await atOnce(50_000, (id) => limiter.acquire(id)))).toBe(0);
  await server.thaw();
  await until(
    async () => (await server.client.dbsize()) > 0 && !(await limiter.acquire('last', { limit: 0 })).degraded,
  );
  await until(() => limiter.stats().pending === 0);
  // Those that had left are taken back.
  const keys = await server.client.keys('*');
  expect(keys.length).toBeLessThan(10_000);
  expect(new Set(await Promise.all(keys.map((key) => server.client.zcount(key, 0, '+inf'))))).toEqual(
    new Set([0]),
  );
});

test('a line of 160,000 is served in order, and its aborted waiters leave', async () => {
  const serve = async ({ ConcurrencyLimiter }) => {
    const [limiter, leave] = [new ConcurrencyLimiter(1, { store: 'memory' }), new AbortController()];
    let [last, served] = [-1, 0];
    const waits = Array.from({ length: 160_000 }, async (_, index) => {
      const permit = await limiter.wait('a', index % 2 ? { signal: leave.signal } : undefined);
      if (index > last) [last, served] = [index, served + 1];
      await permit.release();
    });
    leave.abort();
    await Promise.allSettled(waits);
    return [served, limiter.stats()];
  };
  expect((await inProcess(serve)).result).toMatchObject([80_000, { held: 0, waiting: 0 }]);
});
