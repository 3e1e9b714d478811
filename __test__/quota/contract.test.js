const { consumeAll, Quota } = require('sliding-limiter');
const { onEveryClock } = require('../support/stores');
const { admitted, atOnce, inTurn, until, verdicts } = require('../support/util');
const { alertsOf, DAY_MS, in2100, openQuota, shares } = require('./support');

onEveryClock((make, clock) => {
  const monthly = (limit, options) => make.quota(limit, 'month', { name: 'calls', ...options });
  const daily = (limit, options) => make.quota(limit, 'day', { name: 'calls', ...options });
  const goTo = (text) => {
    clock.now = in2100(text);
  };
  const date = (text) => new Date(in2100(text));
  beforeEach(() => goTo('03-15T12:00'));

  test('admits the limit in a period, and tells the time until the next', async () => {
    const quota = monthly(3);
    goTo('03-31T23:59');
    expect(admitted(await atOnce(5, () => quota.consume('a')))).toBe(3);
    const usage = { limit: 3, count: 3, remaining: 0, resetMs: 60_000 };
    expect(await quota.consume('a')).toEqual({
      ...usage,
      allowed: false,
      retryAfterMs: 60_000,
      windows: [{ ...usage, name: 'calls', windowInSeconds: 31 * 86_400 }],
      degraded: false,
    });
    expect((await quota.consume('a', { cost: 4 })).retryAfterMs).toBe(Number.POSITIVE_INFINITY);
    clock.now += 59_999;
    expect(await quota.isAllowed('a')).toEqual({ allowed: false, count: 3 });
    clock.now += 1;
    expect(await quota.consume('a')).toMatchObject({ allowed: true, count: 1, resetMs: 30 * DAY_MS });
  });

  test('a plan brings its own limit and calendar, and a new limit keeps the count', async () => {
    const quota = monthly(1);
    const plan = { limit: 10, timeZone: 'America/New_York', anchor: '2099-12-31T09:00-05:00' };
    await quota.consume('a', { ...plan, cost: 10 });
    expect(await quota.consume('a', { ...plan, limit: 25 })).toMatchObject({ count: 11, remaining: 14 });
    expect(await quota.usage('a', plan)).toEqual({
      limit: 10,
      count: 11,
      remaining: 0,
      credits: 0,
      periodStart: date('02-28T14:00'),
      periodEnd: date('03-31T13:00'),
      previous: null,
      degraded: false,
    });
  });

  test('previous is the period just before, and no older one', async () => {
    const quota = monthly(10);
    await quota.consume('a', { cost: 4 });
    const march = { count: 4, periodStart: date('03-01T00:00'), periodEnd: date('04-01T00:00') };
    goTo('04-30T23:00');
    expect(await quota.usage('a')).toMatchObject({ count: 0, previous: march });
    goTo('05-01T00:00');
    expect((await quota.usage('a')).previous).toBeNull();
  });

  test('setUsage twice is the same as once', async () => {
    const quota = monthly(500);
    await inTurn(2, () => quota.setUsage('a', 400));
    expect(await quota.consume('a')).toMatchObject({ count: 401 });
    await quota.setUsage('a', 600);
    expect(await quota.consume('a')).toMatchObject({ allowed: false, count: 600 });
  });

  test('a refund or settlement belongs to the period of its charge', async () => {
    const quota = monthly(100);
    const [low, high] = await inTurn(2, () => quota.consume('a', { cost: 10 }));
    const receipt = quota.receipt(high);
    goTo('04-02T00:00');
    expect(await quota.refund(low, 3)).toBe(3);
    await quota.consume('a');
    expect(await inTurn(2, () => quota.settle(receipt, 200))).toEqual([true, false]);
    expect(await quota.usage('a')).toMatchObject({ count: 1, previous: { count: 207 } });
  });

  describe('credits', () => {
    test('are spent after the limit, and carry over', async () => {
      const quota = monthly(10);
      await quota.grant('a', 10);
      expect(await quota.consume('a', { cost: 8 })).toMatchObject({ count: 8, remaining: 12 });
      expect(await quota.consume('a', { cost: 13 })).toMatchObject({ allowed: false });
      expect(await quota.consume('a', { cost: 5 })).toMatchObject({ limit: 10, count: 13, remaining: 7 });
      goTo('04-01T00:00');
      expect(await quota.usage('a')).toMatchObject({ count: 0, credits: 7, remaining: 17 });
      expect(admitted(await atOnce(20, () => quota.consume('a')))).toBe(17);
    });

    test('pay off no earlier overdraft', async () => {
      const quota = monthly(10);
      await quota.settle(await quota.consume('a'), 50);
      await quota.grant('a', 10);
      expect(admitted(await inTurn(12, () => quota.consume('a')))).toBe(10);
    });

    test('come back with a refund, and pay for a settlement', async () => {
      const quota = monthly(10);
      await quota.grant('a', 10);
      const decision = await quota.consume('a', { cost: 14 });
      await quota.refund(decision, 6);
      expect(await quota.usage('a')).toMatchObject({ count: 8, credits: 10 });
      await quota.settle(await quota.consume('a'), 5);
      expect(await quota.usage('a')).toMatchObject({ count: 13, credits: 7 });
    });

    test('last for a year from the last grant', async () => {
      const quota = monthly(0);
      await quota.grant('a', 5);
      clock.now += 300 * DAY_MS;
      await quota.grant('a', 5);
      clock.now += 366 * DAY_MS - 1;
      expect((await quota.usage('a')).credits).toBe(10);
      clock.now += 1;
      expect(await quota.consume('a')).toMatchObject({ allowed: false, remaining: 0 });
    });

    test('are granted once for an id and a key', async () => {
      const quota = monthly(0);
      expect(await atOnce(3, () => quota.grant('a', 5, { key: 'pay-1' }))).toEqual([true, false, false]);
      await quota.consume('a', { cost: 5 });
      goTo('12-01T00:00');
      const again = [quota.grant('a', 5, { key: 'pay-1' }), quota.grant('b', 5, { key: 'pay-1' })];
      expect(await Promise.all(again)).toEqual([false, true]);
      expect(await inTurn(2, () => quota.grant('a', 1))).toEqual([true, true]);
      await expect(quota.grant('a', 5, { key: undefined })).rejects.toThrow('key');
      expect((await quota.usage('a')).credits).toBe(2);
    });
  });

  describe('a changed calendar', () => {
    test('applies from the next period, which lasts at least half a one', async () => {
      const quota = daily(1);
      await quota.consume('a');
      const berlin = { timeZone: 'Europe/Berlin' };
      expect(await quota.usage('a', berlin)).toMatchObject({ count: 1, periodEnd: date('03-16T00:00') });
      goTo('03-16T00:00');
      await quota.consume('a', { timeZone: 'America/New_York' });
      expect(await quota.usage('a')).toMatchObject({
        periodStart: date('03-16T00:00'),
        periodEnd: date('03-17T04:00'),
      });
    });

    test('earns nothing where each call has a new anchor', async () => {
      const quota = daily(1);
      const decisions = await inTurn(96, () => {
        clock.now += 3_600_000;
        return quota.consume('a', { anchor: clock.now + 1000 });
      });
      expect(admitted(decisions)).toBeLessThanOrEqual(5);
    });

    test('earns half a period at most, however often the zone is switched', async () => {
      const quota = daily(1);
      goTo('03-01T00:00');
      let periods = 0;
      for (; clock.now < in2100('03-21T00:00'); periods++)
        clock.now += (await quota.consume('a', { timeZone: periods % 2 ? 'Etc/GMT-12' : null })).resetMs;
      expect(periods).toBeLessThanOrEqual(21);
    });

    test('leaves the previous period for its invoice after a reset', async () => {
      const quota = monthly(100);
      await quota.consume('a', { cost: 70 });
      goTo('04-10T00:00');
      await quota.consume('a');
      await quota.reset('a');
      await quota.consume('a', { anchor: clock.now });
      expect(await quota.usage('a')).toMatchObject({
        periodStart: date('04-10T00:00'),
        previous: { count: 70 },
      });
    });

    test('applies at once after a reset, which keeps the credits unless told', async () => {
      const quota = monthly(5);
      await quota.grant('a', 7);
      const old = await quota.consume('a', { cost: 5 });
      await quota.reset('a');
      const plan = { anchor: clock.now };
      await quota.consume('a', plan);
      expect(await quota.refund(old)).toBe(0);
      expect(await quota.usage('a')).toMatchObject({ count: 1, credits: 7, periodEnd: date('04-15T12:00') });
      await quota.reset('a', { credits: true });
      expect(await quota.usage('a')).toMatchObject({ count: 0, credits: 0 });
    });
  });

  describe('an alert', () => {
    test('comes once for an id, share and period', async () => {
      const quota = monthly(10, { alertAt: [1, 0.8] });
      const alerts = alertsOf(quota);
      await inTurn(7, () => quota.consume('a'));
      expect(alerts).toEqual([]);
      await quota.refund(await quota.consume('a'));
      const periodEnd = date('04-01T00:00');
      expect(alerts).toEqual([{ name: 'calls', id: 'a', at: 0.8, count: 8, limit: 10, periodEnd }]);
      await atOnce(10, () => quota.consume('a'));
      goTo('04-01T00:00');
      await quota.consume('a', { cost: 10 });
      expect(shares(alerts)).toEqual([0.8, 1, 0.8, 1]);
    });

    test('comes from setUsage, a group and a settlement, also of an ended period', async () => {
      const quota = monthly(10, { alertAt: 0.5 });
      const alerts = alertsOf(quota);
      await quota.setUsage('imported', 5);
      await quota.constructor.consumeAll([{ limiter: quota, id: 'grouped', cost: 6 }]);
      await quota.settle(await quota.consume('settled'), 7);
      const late = await quota.consume('late');
      goTo('04-01T00:00');
      await quota.settle(late, 8);
      await until(() => alerts.length === 4);
      expect(alerts.map(({ id, count, periodEnd }) => [id, count, periodEnd])).toEqual(
        ['imported', 'grouped', 'settled', 'late'].map((id, at) => [id, 5 + at, date('04-01T00:00')]),
      );
    });

    test('does not come from a look at the usage, and waits for a listener', async () => {
      const quota = monthly(10, { alertAt: 0.5 });
      await quota.consume('a', { cost: 6 });
      const alerts = alertsOf(quota);
      await Promise.all([quota.peek('b', { cost: 9 }), quota.usage('a', { limit: 1 })]);
      expect(alerts).toEqual([]);
      await quota.consume('a');
      expect(alerts).toMatchObject([{ id: 'a', count: 7 }]);
    });
  });

  test('a block leaves the count and the credits', async () => {
    const quota = monthly(5);
    await Promise.all([quota.consume('a'), quota.grant('a', 3), quota.block('a', 60)]);
    expect(await quota.consume('a')).toMatchObject({ allowed: false, retryAfterMs: 60_000 });
    await quota.unblock('a');
    expect(await quota.consume('a')).toMatchObject({ count: 2, remaining: 6 });
  });

  test('a group of a quota, a log and a bucket is charged whole or not at all', async () => {
    const limiters = [monthly(2), make(3, 60), make(1, 60, { algorithm: 'bucket', burst: 9 })];
    const entries = limiters.map((limiter) => ({ limiter, id: 'a' }));
    entries[0].timeZone = 'Asia/Tokyo';
    const groups = await atOnce(4, () => limiters[1].constructor.consumeAll(entries));
    expect(verdicts(groups)).toEqual([true, true, false, false]);
    expect(groups[3].retryAfterMs).toBe(in2100('03-31T15:00') - clock.now);
    expect(await Promise.all(limiters.map(async (one) => (await one.peek('a')).count))).toEqual([2, 2, 2]);
  });

  test.each(['the quota', 'the log', 'the bucket'])(
    'groups in turn stop whole when %s is full',
    async (full) => {
      const room = (name) => (name === full ? 4 : 50);
      const quota = monthly(room('the quota') - 2);
      await quota.grant('a', 2);
      const bucket = make(1, 600, { algorithm: 'bucket', burst: room('the bucket') });
      const limiters = [quota, make(room('the log'), 600), bucket];
      for (const members of [limiters, [quota, bucket]]) {
        const entries = members.map((limiter) => ({ limiter, id: 'a' }));
        await inTurn(members === limiters ? 6 : 1, () => {
          clock.now++;
          return bucket.constructor.consumeAll(entries);
        });
      }
      const counts = await Promise.all(limiters.map(async (one) => (await one.peek('a')).count));
      expect(counts).toEqual(full === 'the log' ? [5, 4, 5] : [4, 4, 4]);
      expect((await quota.usage('a')).credits).toBe(full === 'the quota' ? 0 : 2);
    },
  );

  test('a grant lets a waiter in, and a cost that can never fit is refused', async () => {
    const quota = monthly(1);
    await quota.consume('a');
    const waiting = quota.wait('a');
    await quota.grant('a', 1);
    expect(await waiting).toMatchObject({ allowed: true, count: 2 });
    await expect(quota.wait('a', { cost: 2 })).rejects.toMatchObject({ code: 'COST_EXCEEDS_LIMIT' });
  });
});

test.each([
  [[5, 'month'], 'name'],
  [[5, 'monthly', { name: 'a' }], "'month'"],
  [[5, undefined, { name: 'a' }], 'period'],
  [[5, 'month', { name: 'a', alertAt: 80 }], '0.8 for 80%'],
  [[5, 'month', { name: 'a', alertAt: [0] }], 'alertAt'],
  [[5, 'month', { name: 'a', prefetchMs: 10 }], 'prefetchMs'],
  [[5, 'month', { name: 'a', algorithm: 'bucket' }], 'algorithm'],
])('new Quota(...%j) is refused', (args, cause) => {
  expect(() => new Quota(...args)).toThrow(cause);
});

test("a quota's calendar is refused by other limiters", async () => {
  const quota = openQuota(5, 'day', { name: 'a', store: 'memory' });
  const limiter = new (require('sliding-limiter'))(5, 1, { store: 'memory' });
  const entries = [quota, limiter].map((one) => ({ limiter: one, id: 'a', timeZone: 'UTC' }));
  await expect(consumeAll(entries)).rejects.toThrow('timeZone');
  expect((await quota.usage('a')).count).toBe(0);
});
