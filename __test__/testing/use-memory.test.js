// `sliding-limiter/testing`. REDIS_URL leads nowhere here.

const RateLimiter = require('sliding-limiter');
const WasmLimiter = require('sliding-limiter/wasm');
const { resetAll, useMemory } = require('sliding-limiter/testing');
const { create } = require('../support/clients');
const { admitted, atOnce, inTurn, verdicts } = require('../support/util');

const { ConcurrencyLimiter } = RateLimiter;
const before = new RateLimiter(1, 60, { store: 'memory' });
let refusal;
try {
  resetAll();
} catch (error) {
  refusal = error;
}
useMemory();
beforeEach(resetAll);

const URL = 'redis://127.0.0.1:1';
const share = async (...limiters) => admitted(await inTurn(2, (index) => limiters[index].consume('a'))) === 1;

test('resetAll says so if useMemory has not run', () => {
  expect(refusal.message).toContain('needs useMemory()');
});

test.each([
  [{}],
  [{ redis: URL, onStoreError: 'throw', prefetchMs: 1000, trackDenials: true }],
  [{ redis: { cluster: [URL] } }],
  [{ redis: 'not a URL' }],
  [{ redis: { get() {} } }],
  [{ layout: 'zset' }],
])('a limiter with %j counts in memory', async (options) => {
  const limiter = new RateLimiter(2, 60, options);
  await limiter.ready();
  const decisions = await atOnce(3, () => limiter.consume('a'));
  expect([verdicts(decisions), limiter.stats().degraded, warnings()]).toEqual([[true, true, false], 0, []]);
});

test.each([
  [true, {}, {}],
  [true, { redis: URL }, { redis: { host: 'localhost', port: 1 } }],
  [false, { redis: URL }, { redis: `${URL}/1` }],
  [false, {}, { name: 'other' }],
  [false, {}, { prefix: 'other:' }],
  [false, {}, { layout: 'zset', prefix: 'sl:' }],
  [false, {}, { store: 'memory' }],
  [false, { store: 'memory' }, { store: 'memory' }],
])('sharing is %p for %j and %j, as in production', async (shares, one, other) => {
  expect(await share(new RateLimiter(1, 60, one), new RateLimiter(1, 60, other))).toBe(shares);
});

test('a client shares with its URL, and wasm with the binary', async () => {
  const redis = create('ioredis', URL, { lazyConnect: true, keyPrefix: 'app:' });
  const onUrl = new RateLimiter(1, 60, { redis: URL, prefix: 'app:sl:' });
  expect([await share(new WasmLimiter(1, 60, { redis }), onUrl), redis.status]).toEqual([true, 'wait']);
});

test('receipts, groups and close go by what is shared', async () => {
  const [web, worker, other] = ['a', 'a', 'b'].map((name) => new RateLimiter(100, 60, { name }));
  const together = (limiter) =>
    RateLimiter.consumeAll([web, limiter].map((one) => ({ limiter: one, id: 'a' })));
  const receipt = web.receipt((await together(other)).decisions[0]);
  await expect(together(worker)).rejects.toThrow('twice');
  await expect(together(new RateLimiter(1, 1, { store: 'memory' }))).rejects.toThrow('another store');
  await web.close();
  expect([await worker.settle(receipt, 40), (await worker.peek('a')).count]).toEqual([true, 40]);
});

test("permits are shared, and one limiter's release wakes another's waiter", async () => {
  const [one, other] = [1, 2].map(() => new ConcurrencyLimiter(1));
  const permit = await one.acquire('a');
  expect((await other.acquire('a')).allowed).toBe(false);
  const [next] = await Promise.all([other.wait('a'), permit.release()]);
  expect(next.count).toBe(1);
});

test('resetAll forgets counts, blocks, denials and permits, but not those of an earlier limiter', async () => {
  const limiters = [{ trackDenials: true }, { store: 'memory' }].map(
    (options) => new RateLimiter(1, 60, options),
  );
  const permits = new ConcurrencyLimiter(1);
  const old = await permits.acquire('a');
  for (const limiter of [...limiters, before]) await atOnce(2, () => limiter.consume('a'));
  await limiters[0].block('a', 600);
  resetAll();
  expect(await limiters[0].topDenied()).toEqual([]);
  expect(verdicts(await Promise.all([...limiters, before].map((one) => one.consume('a'))))).toEqual([
    true,
    true,
    false,
  ]);
  const fresh = await permits.acquire('a');
  await old.release();
  expect(verdicts([fresh, await permits.acquire('a')])).toEqual([true, false]);
});

test('it survives jest.resetModules()', async () => {
  const first = new RateLimiter(1, 60);
  jest.resetModules();
  const Reloaded = require('sliding-limiter');
  const second = new Reloaded(1, 60);
  expect([Reloaded === RateLimiter, await share(first, second)]).toEqual([false, true]);
  resetAll();
  expect((await second.consume('a')).allowed).toBe(true);
  require('sliding-limiter/testing').resetAll();
  expect((await first.consume('a')).allowed).toBe(true);
});

test('it obeys fake timers', async () => {
  jest.useFakeTimers();
  const limiter = new RateLimiter(1, 60);
  await limiter.consume('a');
  const waiting = limiter.wait('a');
  await jest.advanceTimersByTimeAsync(60_000);
  expect((await waiting).allowed).toBe(true);
});

test.each([1, 2])('an app that each test builds anew has its routes apart, time %i', async () => {
  const { rateLimit } = require('sliding-limiter/hono');
  const app = new (require('hono').Hono)();
  for (const path of ['/a', '/b'])
    app.get(path, rateLimit({ limit: 1, windowInSeconds: 60, key: () => 'a' }), (c) => c.text(''));
  const responses = await inTurn(3, (index) => app.request(index < 2 ? '/a' : '/b'));
  expect([responses.map(({ status }) => status), warnings()]).toEqual([[200, 429, 200], []]);
});

test('quotas of one name share credits, grants and overrides, until resetAll', async () => {
  const [one, other] = [0, 1].map(
    () => new RateLimiter.Quota(1, 'month', { name: 'calls', overrides: true }),
  );
  await Promise.all([one.grant('a', 5, { key: 'pay-1' }), one.override('a', 10)]);
  expect([await other.grant('a', 5, { key: 'pay-1' }), (await other.usage('a')).remaining]).toEqual([
    false,
    15,
  ]);
  resetAll();
  expect([await other.grant('a', 5, { key: 'pay-1' }), (await one.usage('a')).remaining]).toEqual([true, 6]);
});
