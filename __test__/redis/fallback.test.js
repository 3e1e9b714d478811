// The counts of `onStoreError: 'memory'`: what they start from, and who shares them.

const RateLimiter = require('sliding-limiter');
const { create } = require('../support/clients');
const { inProcess } = require('../support/processes');
const { startRedis, stoppedRedis } = require('../support/redis');
const { open, PATIENT, track } = require('../support/stores');
const { admitted, atOnce, inTurn, verdicts } = require('../support/util');

let server;
beforeEach(async () => {
  server = await startRedis();
});
const make = (limit, options, seconds = 600) =>
  open(limit, seconds, { redis: server.url, denyCacheMs: 0, ...PATIENT, ...options });

describe('it starts from what Redis last said', () => {
  test.each([
    [2, 2, 0],
    [10, 7, 3],
    [10, 5, 5],
    [10, 4, 10],
  ])('of %i with %i spent, it admits %i', async (limit, spent, more) => {
    const limiter = make(limit);
    await inTurn(spent, () => limiter.consume('a'));
    await server.kill();
    const decisions = await inTurn(12, () => limiter.consume('a'));
    expect(admitted(decisions)).toBe(more);
    expect(decisions[11]).toMatchObject({ limit, count: limit, remaining: 0, degraded: true });
    expect(decisions[11].retryAfterMs).toBeGreaterThan(500_000);
  });

  test('in each window, and until those hits expire', async () => {
    const windows = [
      { limit: 2, windowInSeconds: 0.3 },
      { limit: 3, windowInSeconds: 600 },
    ];
    const limiter = open(windows, { redis: server.url, ...PATIENT });
    await limiter.consume('a', { cost: 2 });
    await server.kill();
    expect(await limiter.wait('a')).toMatchObject({ degraded: true, windows: [{ count: 1 }, { count: 3 }] });
    expect((await limiter.consume('a')).retryAfterMs).toBeGreaterThan(500_000);
  });

  test('a denial holds for its own cost, and not for a smaller one', async () => {
    const limiter = make(1000, {}, 86_400);
    await limiter.consume('a');
    const denial = await limiter.consume('a', { cost: 1000 });
    await server.kill();
    const again = await limiter.consume('a', { cost: 1000 });
    expect(again).toMatchObject({ allowed: false, degraded: true });
    expect(again.retryAfterMs).toBeLessThanOrEqual(denial.retryAfterMs);
    expect(await limiter.consume('a')).toMatchObject({ allowed: true, count: 2, degraded: true });
  });

  test('a denied id is remembered while a crowd of others passes', async () => {
    const limiter = make(2);
    await inTurn(3, () => limiter.consume('a'));
    await atOnce(60_000, (id) => limiter.consume(id));
    await server.kill();
    expect(await limiter.consume('a')).toMatchObject({ allowed: false, degraded: true });
  });

  test('a block that was lifted elsewhere stays lifted, although Redis only denied', async () => {
    const limiter = make(5);
    await limiter.block('a', 600);
    await server.client.flushall();
    await limiter.consume('a', { cost: 6 });
    await server.kill();
    expect(await limiter.consume('a')).toMatchObject({ allowed: true, degraded: true });
  });

  test("a call's own limit applies to it", async () => {
    const limiter = make(1);
    await inTurn(2, () => limiter.consume('a'));
    await server.kill();
    expect(verdicts(await inTurn(2, () => limiter.consume('a', { limit: 2 })))).toEqual([true, false]);
  });

  test.each([
    ['a refund', (limiter, decision) => limiter.refund(decision, 3), 3],
    ['a lower settlement', (limiter, decision) => limiter.settle(decision, 9), 1],
    ['a reset', (limiter) => limiter.reset('a'), 10],
  ])('%s in Redis counts', async (_, change, room) => {
    const limiter = make(10);
    await change(limiter, await limiter.consume('a', { cost: 10 }));
    await server.kill();
    expect(admitted(await inTurn(12, () => limiter.consume('a')))).toBe(room);
  });

  test("another process's block holds", async () => {
    const limiter = make(5);
    await make(5, { onStoreError: 'throw' }).block('a', 60);
    await limiter.consume('a', { cost: 6 });
    await server.kill();
    const { allowed, retryAfterMs } = await limiter.consume('a');
    expect([allowed, retryAfterMs > 50_000, retryAfterMs <= 60_001]).toEqual([false, true, true]);
  });

  test.each(['reset', 'unblock'])(
    "a block that another process's %s lifted does not return",
    async (method) => {
      const limiter = make(5);
      await limiter.block('a', 600);
      await limiter.consume('a');
      // Under 'throw' it leaves this process's fallback alone, as another process would.
      await make(5, { onStoreError: 'throw' })[method]('a');
      expect((await limiter.consume('a')).allowed).toBe(true);
      await server.kill();
      expect(await limiter.consume('a')).toMatchObject({ allowed: true, degraded: true });
    },
  );
});

describe('outageShare', () => {
  test.each([
    [100, 0.25, 25],
    [100, 0.07, 7],
    [5, '0.25', 2],
    [1, 0.01, 1],
  ])('of %i at %p admits %i, and Redis all', async (limit, outageShare, share) => {
    const limiter = make(limit, { outageShare });
    expect(admitted(await atOnce(120, () => limiter.consume('a')))).toBe(limit);
    await server.kill();
    expect(admitted(await atOnce(120, () => limiter.consume('b')))).toBe(share);
  });

  test.each([
    [1e10, 0.07, 700_000_000],
    [1e12, 0.07, 70_000_000_000],
    [1e12 - 1, 0.001, 1_000_000_000],
    [999_999_999_001, 0.001, 1_000_000_000],
    [6, 5 / 6, 5],
    [49, 1 / 49, 1],
  ])('of %i at %p is exactly %i, for permits too', async (limit, outageShare, share) => {
    await server.kill();
    const permits = track(new RateLimiter.ConcurrencyLimiter(limit, { redis: server.url, outageShare }));
    const answers = [await make(limit, { outageShare }).consume('a'), await permits.acquire('a')];
    expect(answers.map((answer) => answer.limit)).toEqual([share, share]);
  });

  test('is a share of what Redis last showed to be left', async () => {
    const limiter = make(100, { outageShare: 0.25 });
    await limiter.consume('a', { cost: 60 });
    await server.kill();
    expect(admitted(await atOnce(50, () => limiter.consume('a')))).toBe(10);
  });

  test('a cost that only the share is too small for is told to retry', async () => {
    await server.kill();
    const limiter = make(100, { outageShare: 0.25 });
    const waits = await Promise.all(
      [50, 101].map(async (cost) => (await limiter.consume('a', { cost })).retryAfterMs),
    );
    expect(waits).toEqual([1000, Infinity]);
  });

  test.each([0, 1.5, '25%', null])('refuses %p', (outageShare) => {
    expect(() => make(5, { outageShare })).toThrow('outageShare must be a number above 0 and at most 1');
  });
});

describe('it is one per process', () => {
  test('for limiters that share counts in Redis, and no others', async () => {
    await server.kill();
    const limiters = [
      make(1),
      make(1, { timeoutMs: 900 }),
      make(1, { name: 'other' }),
      make(1, { prefix: 'x:' }),
    ];
    expect(verdicts(await inTurn(4, (index) => limiters[index].consume('a')))).toEqual([
      true,
      false,
      true,
      true,
    ]);
  });

  test('also where each request has a client of its own', async () => {
    await server.kill();
    const request = () => make(5, { redis: create('node-redis', server.url) }).consume('a');
    expect([admitted(await inTurn(20, request)), warnings().length]).toEqual([5, 1]);
  });

  test('also where each limiter is closed before the next is made', async () => {
    await server.kill();
    const request = async () => {
      const limiter = new RateLimiter(5, 60, { redis: server.url });
      return limiter.consume('a').finally(() => limiter.close());
    };
    expect([admitted(await inTurn(20, request)), warnings().length]).toEqual([5, 1]);
  });

  test('a limiter per request admits the limit, warns once and keeps nothing', async () => {
    const serve = async (Limiter, redis) => {
      let allowed = 0;
      const heap = async () => {
        for (let round = 0; round < 3; round++) await new Promise((resolve) => setTimeout(resolve, 5, gc()));
        return process.memoryUsage().heapUsed;
      };
      const before = await heap();
      for (let request = 1; request <= 15_000; request++) {
        allowed += (await new Limiter(5, 60, { redis }).consume('a')).allowed;
        if (request % 5000 === 0) await heap();
      }
      return { allowed, kept: (await heap()) - before };
    };
    const { result, stderr } = await inProcess(serve, (await stoppedRedis()).url, { flags: ['--expose-gc'] });
    expect([result.allowed, stderr.match(/SLIDING_LIMITER_/g).length]).toEqual([5, 1]);
    expect(result.kept).toBeLessThan(4e6);
  });
});
