const { onEveryClock } = require('../support/stores');
const { admitted, atOnce, inTurn } = require('../support/util');

const ON = { name: 'api', overrides: true };
const YEAR_MS = 366 * 86_400_000;

onEveryClock((make, clock) => {
  test.each([
    ['a log', () => make(2, 60, ON)],
    ['a counter', () => make(2, 60, { ...ON, algorithm: 'counter' })],
    ['a bucket', () => make(2, 60, { ...ON, algorithm: 'bucket' })],
    ['a quota', () => make.quota(2, 'day', ON)],
  ])("wins over the limit of %s and the call's, and keeps what was spent", async (_, open) => {
    const limiter = open();
    await inTurn(3, () => limiter.consume('a'));
    await limiter.override('a', 5);
    expect(admitted(await atOnce(9, () => limiter.consume('a', { limit: 1 })))).toBe(3);
    expect([(await limiter.peek('a')).limit, (await limiter.peek('b')).limit]).toEqual([5, 2]);
    expect(await inTurn(2, () => limiter.clearOverride('a'))).toEqual([true, false]);
    expect(await limiter.peek('a')).toMatchObject({ limit: 2, count: 5 });
  });

  test('is listed until it ends, which is after a year by default', async () => {
    const limiter = make(2, 60, ON);
    await limiter.override('b', '7', { forSeconds: 60 });
    await limiter.override('version', 0);
    expect(await limiter.listOverrides()).toEqual([
      { id: 'b', limit: 7, until: new Date(clock.now + 60_000) },
      { id: 'version', limit: 0, until: new Date(clock.now + YEAR_MS) },
    ]);
    expect((await limiter.isAllowed('version')).allowed).toBe(false);
    clock.set(60);
    await limiter.ready();
    expect([(await limiter.listOverrides()).length, (await limiter.peek('b')).limit]).toEqual([1, 2]);
  });

  test('has a limit for each window, and one that does not fit changes nothing', async () => {
    const windows = [1, 60].map((windowInSeconds) => ({ limit: 2, windowInSeconds }));
    const limiter = make(windows, ON);
    await limiter.override('a', [3, 30]);
    for (const args of [[5], [[1, 2, 3]], [[1, -1]], [[1, 2], { forSeconds: 0 }], [[1, 2], { for: 5 }], []])
      await expect(limiter.override('a', ...args)).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
    expect((await limiter.peek('a')).windows.map(({ limit }) => limit)).toEqual([3, 30]);
  });

  test("applies in groups, to waiters, and to a quota's usage and alerts", async () => {
    const [limiter, quota] = [make(1, 600, ON), make.quota(1, 'day', { ...ON, alertAt: 0.5 })];
    const alerts = [];
    quota.on('alert', ({ count, limit }) => alerts.push([count, limit]));
    await Promise.all([limiter.override('a', 3), quota.override('a', 4)]);
    const entries = [limiter, quota].map((one) => ({ limiter: one, id: 'a' }));
    expect(admitted(await inTurn(5, () => limiter.constructor.consumeAll(entries)))).toBe(3);
    expect([await quota.usage('a'), alerts]).toMatchObject([{ limit: 4, remaining: 1 }, [[2, 4]]]);
    const waiting = limiter.wait('a', { cost: 2 });
    await limiter.override('a', 5);
    expect(await waiting).toMatchObject({ count: 5 });
  });

  test("spares a quota's credits in the settlement of an earlier call", async () => {
    const quota = make.quota(100, 'day', ON);
    const estimate = await quota.consume('a', { cost: 10 });
    await Promise.all([quota.grant('a', 500), quota.override('a', 10_000)]);
    await quota.settle(estimate, 300);
    expect(await quota.usage('a')).toMatchObject({ count: 300, credits: 500 });
  });

  test('keeps ids apart that differ in any way, and outlasts a reset', async () => {
    const limiter = make(100, 60, ON);
    const ids = ['', '"', 'windows', '\ud800', '\ud801', '{a}', 'é'.repeat(1000), '__proto__'];
    await atOnce(ids.length, (index) => limiter.override(ids[index], index));
    await limiter.reset('"');
    expect(await atOnce(ids.length, async (index) => (await limiter.peek(ids[index])).limit)).toEqual([
      ...ids.keys(),
    ]);
    expect((await limiter.listOverrides()).map(({ id }) => id)).toEqual(ids.toSorted());
    await expect(limiter.override('a'.repeat(1025), 1)).rejects.toThrow('1024 characters');
  });

  test('there is room for 10,000, and for more as they end', async () => {
    const limiter = make(1, 60, ON);
    await atOnce(10_000, (id) => limiter.override(id, 2, { forSeconds: id === 0 ? 10 : 600 }));
    await expect(limiter.override('more', 2)).rejects.toThrow('10000 overrides already');
    await limiter.override(5, 3);
    clock.set(10);
    await limiter.override('more', 2);
    expect(await limiter.listOverrides()).toHaveLength(10_000);
  });

  test('needs its option', async () => {
    await expect(make(1, 1).override('a', 2)).rejects.toThrow('overrides: true');
  });
});
