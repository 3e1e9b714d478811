const { onEveryClock } = require('../support/stores');
const { admitted, atOnce, inTurn, verdicts } = require('../support/util');

const DAY = 86_400;

onEveryClock((make, clock, store) => {
  /** The results of one call at each of these times. */
  const at = (times, call) =>
    inTurn(times.length, (index) => {
      clock.set(times[index]);
      return call();
    });

  test('refunds still work after a stretch of refunded hits has expired', async () => {
    const limiter = make(1000, 10);
    const decisions = await at(
      Array.from({ length: 400 }, (_, ms) => ms / 1000),
      () => limiter.consume('a'),
    );
    for (const decision of decisions.slice(160, 256)) await limiter.refund(decision);
    await at([9, 12, 15, 18], () => limiter.consume('a'));
    expect(await at([21, 24], async () => limiter.refund(await limiter.consume('a')))).toEqual([1, 1]);
  });

  // In Redis these many hits fill a list's first block, or a string.
  test.each([32, 160])('a refunded hit after %i others sets no reset time', async (others) => {
    const limiter = make([
      { limit: 999, windowInSeconds: 5 },
      { limit: 999, windowInSeconds: 10 },
    ]);
    await at(
      Array.from({ length: others }, (_, ms) => ms / 1000),
      () => limiter.consume('a'),
    );
    await at([2], async () => limiter.refund(await limiter.consume('a')));
    const [, short, long] = await at([3, 6, 11], () => limiter.consume('a'));
    expect([short.windows[0], long.windows[1]]).toMatchObject([
      { count: 2, resetMs: 2000 },
      { count: 3, resetMs: 2000 },
    ]);
  });

  if (store.startsWith('Redis')) {
    test("after Redis's clock steps back, hits are logged at the newest time and still count", async () => {
      const limiter = make(3, 10);
      const decisions = await at([5, 6, 2, 3, 15.5, 16], () => limiter.consume('a'));
      expect(verdicts(decisions)).toEqual([true, true, true, false, true, true]);
      expect(decisions.slice(4)).toMatchObject([{ count: 3, resetMs: 500 }, { count: 2 }]);
    });
  }

  test('a burst at the edge of a window gets no second limit', async () => {
    const limiter = make(100, 60);
    await limiter.consume('a');
    clock.set(59);
    expect(admitted(await atOnce(99, () => limiter.consume('a')))).toBe(99);
    clock.set(61);
    expect(admitted(await atOnce(100, () => limiter.consume('a')))).toBe(1);
  });

  test('a hit exactly one window old has expired', async () => {
    const limiter = make(1, 10);
    expect(await at([0, 9.999, 10], () => limiter.consume('a'))).toMatchObject([
      { allowed: true, retryAfterMs: 0, resetMs: 10_000 },
      { allowed: false, retryAfterMs: 1, resetMs: 1 },
      { allowed: true, count: 1 },
    ]);
  });

  test.each([
    ['consume', [0, 1, 4, 5, 8, 9]],
    ['isAllowed', [0, 1]],
  ])('a client that is too fast passes %s at %j', async (method, passes) => {
    const limiter = make(2, 4);
    const times = Array.from({ length: 12 }, (_, second) => second);
    const decisions = await at(times, () => limiter[method]('a'));
    expect(times.filter((second) => decisions[second].allowed)).toEqual(passes);
  });

  test('the wait is until the oldest hit expires', async () => {
    const limiter = make(10, 10);
    const decisions = await at([0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9.5, 10], () => limiter.consume('a'));
    expect(decisions.slice(9)).toMatchObject([
      { allowed: true },
      { allowed: false, retryAfterMs: 500 },
      { allowed: true },
    ]);
  });

  test('a late refund makes no quota', async () => {
    const limiter = make(1000, 1);
    const first = await limiter.consume('a', { cost: 800 });
    clock.set(1.5);
    await limiter.consume('a', { cost: 100 });
    expect(await limiter.refund(first)).toBe(0);
    expect((await limiter.peek('a')).count).toBe(100);
  });

  test('a refund cannot reach a log made after a reset in the same millisecond', async () => {
    const limiter = make(2, 60);
    const [first] = await Promise.all([limiter.consume('a'), limiter.reset('a'), limiter.consume('a')]);
    expect(await limiter.refund(first)).toBe(0);
    expect((await limiter.peek('a')).count).toBe(1);
  });

  test('counts stay exact when the total ever charged passes 2^53', async () => {
    const limiter = make(1e12, 0.002);
    const decisions = await inTurn(20_000, () => {
      clock.now++;
      return limiter.consume('a', { cost: 5e11 });
    });
    expect(admitted(decisions)).toBe(20_000);
    expect(new Set(decisions.slice(1).map(({ count }) => count))).toEqual(new Set([1e12]));
  });

  test('counts stay exact across many blocks of large costs', async () => {
    const limiter = make(1e12, 0.05);
    const decisions = await inTurn(15_000, () => {
      clock.now++;
      return limiter.consume('a', { cost: 2e10 });
    });
    expect(new Set(decisions.slice(49).map(({ allowed, count }) => allowed && count))).toEqual(
      new Set([1e12]),
    );
  });

  test('a denial blocks, and denials during the block do not extend it', async () => {
    const limiter = make(1, 1, { blockInSeconds: 10 });
    expect(await at([0, 0, 5, 10], () => limiter.consume('a'))).toMatchObject([
      { allowed: true },
      { allowed: false, retryAfterMs: 10_000 },
      { allowed: false, retryAfterMs: 5000, count: 0, remaining: 0 },
      { allowed: true },
    ]);
  });

  test('a shorter block does not cut a longer one', async () => {
    const limiter = make(1, 1);
    await limiter.block('a', 100);
    await limiter.block('a', 1);
    expect(verdicts(await at([99.999, 100], () => limiter.consume('a')))).toEqual([false, true]);
  });

  test('a short policy does not trim the log of a long one', async () => {
    const [long, short] = [make(2, 60), make(100, 1)];
    await atOnce(2, () => long.consume('a'));
    clock.set(1.1);
    expect((await short.consume('a')).allowed).toBe(true);
    expect((await long.consume('a')).allowed).toBe(false);
  });

  test('a window of a year holds', async () => {
    const limiter = make(1, 365 * DAY);
    const decisions = await at([0, 0, 60 * DAY], () => limiter.consume('a'));
    expect(verdicts(decisions)).toEqual([true, false, false]);
    expect(decisions[2].retryAfterMs).toBe(305 * DAY * 1000);
    expect(warnings()).toEqual([]);
  });

  test('a clock that steps back admits nothing extra', async () => {
    const limiter = make(2, 10);
    expect(verdicts(await at([100, 50, 50, 50], () => limiter.consume('a')))).toEqual([
      true,
      true,
      false,
      false,
    ]);
  });

  test('the counter holds a hit up to one slice longer, never shorter', async () => {
    const limiter = make(1, 60, { algorithm: 'counter' });
    expect(await at([0.001, 60.001, 60.999, 61], () => limiter.consume('a'))).toMatchObject([
      { allowed: true, resetMs: 60_999 },
      { allowed: false, retryAfterMs: 999 },
      { allowed: false, retryAfterMs: 1 },
      { allowed: true },
    ]);
  });

  test('refunds long after their hits leave the rest exact', async () => {
    const limiter = make(1000, 60);
    const decisions = await inTurn(600, () => {
      clock.now++;
      return limiter.consume('a');
    });
    for (const [index, decision] of decisions.entries())
      if (index % 200 !== 50) await limiter.refund(decision);
    expect(await limiter.peek('a')).toMatchObject({ count: 3, resetMs: 59_451 });
    expect((await limiter.peek('a', { cost: 999 })).retryAfterMs).toBe(59_651);
    expect((await limiter.peek('a', { cost: 1000 })).retryAfterMs).toBe(59_851);
  });
});
