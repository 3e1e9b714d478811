const { consumeAll } = require('sliding-limiter');
const { headersFor } = require('sliding-limiter/http');
const { onEveryClock, open } = require('../support/stores');
const { admitted, atOnce, inTurn, verdicts } = require('../support/util');

onEveryClock((make, clock) => {
  const bucket = (limit, burst, options) => make(limit, 1, { algorithm: 'bucket', burst, ...options });
  const at = (ms, limiter, options) => {
    clock.set(ms / 1000);
    return limiter.consume('a', options);
  };
  const waits = (decisions) => decisions.map(({ retryAfterMs }) => retryAfterMs);

  test('starts full, and refills at its rate', async () => {
    const limiter = bucket(1, 5);
    expect(waits(await inTurn(6, () => at(0, limiter)))).toEqual([0, 0, 0, 0, 0, 1000]);
    const usage = { limit: 5, count: 3, remaining: 2, resetMs: 1000 };
    expect(await at(3000, limiter)).toEqual({
      ...usage,
      allowed: true,
      retryAfterMs: 0,
      windows: [{ ...usage, name: '1-in-1s', windowInSeconds: 1 }],
      degraded: false,
    });
    expect(await at(3100, limiter)).toMatchObject({ remaining: 1, resetMs: 900 });
  });

  test('rounds a wait up, and loses no fraction', async () => {
    const limiter = bucket(3);
    const times = [0, 0, 0, 0, 333, 334, 667, 1000];
    expect(waits(await inTurn(8, (index) => at(times[index], limiter)))).toEqual([0, 0, 0, 334, 1, 0, 0, 0]);
  });

  test('admits a cost that exactly fits, and never one over the burst', async () => {
    const limiter = bucket(3, 7);
    expect(await at(0, limiter, { cost: 7 })).toMatchObject({ allowed: true });
    expect(await at(1000, limiter, { cost: 3 })).toMatchObject({ allowed: true, remaining: 0 });
    expect((await at(1000, limiter, { cost: 8 })).retryAfterMs).toBe(Number.POSITIVE_INFINITY);
    await expect(limiter.wait('a', { cost: 8 })).rejects.toMatchObject({ code: 'COST_EXCEEDS_LIMIT' });
  });

  test('a wait for units that never return is refused, and holds up no other', async () => {
    const limiter = bucket(1, 2);
    await at(0, limiter, { cost: 2, limit: 0 });
    const [never, free] = [limiter.wait('a', { limit: 0 }), limiter.wait('a', { burst: 3 })];
    await expect(never).rejects.toMatchObject({ code: 'COST_EXCEEDS_LIMIT' });
    expect(await free).toMatchObject({ allowed: true, count: 3 });
  });

  test('holds no more than its burst after a rest', async () => {
    const limiter = bucket(5);
    await at(0, limiter);
    expect(admitted(await atOnce(6, () => at(2000, limiter)))).toBe(5);
    clock.set(4);
    expect(await limiter.peek('a')).toMatchObject({ count: 0, remaining: 5, resetMs: 0 });
  });

  test('isAllowed charges no denial', async () => {
    const limiter = bucket(1, 2);
    expect((await inTurn(9, () => limiter.isAllowed('a'))).at(-1)).toEqual({ allowed: false, count: 2 });
    clock.set(1);
    expect(await limiter.isAllowed('a')).toEqual({ allowed: true, count: 2 });
  });

  test('a changed limit or burst keeps what is in use', async () => {
    const limiter = bucket(1, 10);
    await at(0, limiter, { cost: 10 });
    expect(await at(0, limiter, { burst: 12 })).toMatchObject({ limit: 12, remaining: 1 });
    expect(await at(0, limiter, { burst: 5 })).toMatchObject({ count: 11, remaining: 0, resetMs: 7000 });
    // The time that has passed refills at the old rate, and the time to come at the new one.
    expect(await at(1000, limiter, { limit: 100 })).toMatchObject({ count: 10, retryAfterMs: 10 });
    expect(await at(1010, limiter, { limit: 100 })).toMatchObject({ allowed: true, remaining: 0 });
  });

  test("without a burst of its own, it follows a call's limit", async () => {
    expect(await at(0, bucket(1), { limit: 20, cost: 20 })).toMatchObject({ limit: 20, resetMs: 50 });
  });

  test('a refund never overfills it, and takes nothing once it has been full', async () => {
    const limiter = bucket(1, 5);
    const first = await at(0, limiter, { cost: 4 });
    clock.set(2.5);
    expect([await limiter.refund(first), (await limiter.peek('a')).count]).toEqual([2, 0]);
    const second = await at(3000, limiter);
    await at(4000, limiter, { cost: 5 });
    expect([await limiter.refund(second), (await limiter.peek('a')).count]).toEqual([0, 5]);
  });

  test("an overdraft is debt, which is waited off at the call's rate, also through a receipt", async () => {
    const limiter = bucket(1, 5);
    const receipt = limiter.receipt(await at(0, limiter, { limit: 10 }));
    clock.set(5);
    expect([await limiter.settle(receipt, 21), await limiter.settle(receipt, 21)]).toEqual([true, false]);
    expect(await at(6000, limiter, { limit: 10 })).toMatchObject({ count: 10, retryAfterMs: 600 });
  });

  test('a block denies it, and it refills meanwhile', async () => {
    const limiter = bucket(1, 2, { blockInSeconds: 10 });
    expect(waits(await inTurn(3, () => at(0, limiter)))).toEqual([0, 0, 10_000]);
    expect(await at(5000, limiter)).toMatchObject({ count: 0, remaining: 0, retryAfterMs: 5000 });
    expect([await limiter.unblock('a'), admitted(await atOnce(2, () => at(5000, limiter)))]).toEqual([
      true,
      2,
    ]);
  });

  test('a group of a log and a bucket is charged whole or not at all', async () => {
    const entries = [make(3, 60, { name: 'api' }), bucket(1, 1, { name: 'api' })].map((limiter) => ({
      limiter,
      id: 'a',
    }));
    entries[1].burst = 2;
    const counts = () => Promise.all(entries.map(async ({ limiter }) => (await limiter.peek('a')).count));
    expect([verdicts(await atOnce(3, () => consumeAll(entries))), await counts()]).toEqual([
      [true, true, false],
      [2, 2],
    ]);
    clock.set(2);
    expect([verdicts(await inTurn(2, () => consumeAll(entries))), await counts()]).toEqual([
      [true, false],
      [3, 1],
    ]);
  });

  test('logs and buckets that are called at once each get their own answers', async () => {
    const limiters = [make(2, 1, { name: 'api' }), bucket(1, 3, { name: 'api' })];
    const decisions = await atOnce(240, (index) => limiters[index % 2].consume(Math.floor(index / 2) % 30));
    expect([0, 1].map((rule) => admitted(decisions.filter((_, index) => index % 2 === rule)))).toEqual([
      60, 90,
    ]);
  });
});

describe('in memory', () => {
  const bucket = (limit, options) => open(limit, 1, { store: 'memory', algorithm: 'bucket', ...options });

  test('wait lets the burst go at once, and the rest at the rate', async () => {
    jest.useFakeTimers({ now: 0 });
    const limiter = bucket(4, { burst: 2 });
    const times = atOnce(5, () => limiter.wait('a').then(() => Date.now()));
    await jest.runAllTimersAsync();
    expect(await times).toEqual([0, 0, 250, 500, 750]);
  });

  test('an id is forgotten once its bucket is full', async () => {
    let now = 0;
    const limiter = bucket(1, { burst: 5, clock: () => now });
    await limiter.consume('a', { cost: 3 });
    const keys = [2999, 3000].map((time) => {
      now = time;
      return limiter.stats().keys;
    });
    expect(keys).toEqual([1, 0]);
  });

  test('the default name has the burst, and the headers give the sustained rate', async () => {
    const limiter = bucket(10, { burst: '50' });
    expect([limiter.name, limiter.limit, bucket(10).name]).toEqual(['10/1000+50', 10, '10/1000']);
    const decision = await limiter.consume('a');
    expect([headersFor(decision), headersFor(decision, 'draft-7')]).toEqual([
      { 'RateLimit-Policy': '"10-in-1s";q=10;w=1', RateLimit: '"10-in-1s";r=49;t=1' },
      { 'RateLimit-Policy': '10;w=1', RateLimit: 'limit=50, remaining=49, reset=1' },
    ]);
  });

  test('the headers of a bucket that never refills are still valid', async () => {
    const headers = headersFor(await bucket(0, { burst: 5 }).consume('a'));
    expect(require('structured-headers').parseList(headers.RateLimit)[0][1].get('r')).toBe(4);
  });

  test.each([
    [{ prefetchMs: 10 }, 'UNSUPPORTED', "algorithm 'bucket' cannot do prefetchMs"],
    [{ layout: 'zset' }, 'UNSUPPORTED', "cannot do algorithm 'bucket'"],
    [{ algorithm: 'log', burst: 5 }, 'UNSUPPORTED', "burst needs algorithm 'bucket'"],
    [{ burst: 1.5 }, 'INVALID_ARGUMENT', 'burst must be a whole number'],
  ])('refuses %j', (options, code, message) => {
    expect(() => bucket(1, options)).toThrow(
      expect.objectContaining({ code, message: expect.stringContaining(message) }),
    );
  });

  test('refuses several windows, and a bad burst charges nothing', async () => {
    const windows = [1, 60].map((windowInSeconds) => ({ limit: 1, windowInSeconds }));
    expect(() => open(windows, { algorithm: 'bucket' })).toThrow('cannot do several windows');
    const [limiter, log] = [bucket(1), bucket(1, { algorithm: 'log' })];
    await expect(limiter.consume('a', { burst: -1 })).rejects.toThrow('burst must be');
    await expect(log.consume('a', { burst: 1 })).rejects.toThrow("unknown option 'burst'");
    await expect(
      consumeAll([
        { limiter, id: 'a' },
        { limiter: log, id: 'a', burst: 1 },
      ]),
    ).rejects.toThrow("'burst'");
    expect((await limiter.peek('a')).count).toBe(0);
  });
});
