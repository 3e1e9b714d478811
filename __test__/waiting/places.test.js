// The stores' clocks are set by hand, and `step` has every line ask again.

const { RateLimiter } = require('sliding-limiter');
const { chargeOf } = require('../../dist/model/decision');
const { onEveryClock } = require('../support/stores');
const { admitted, atOnce, seeded, until } = require('../support/util');

onEveryClock((make, clock) => {
  /** Starts a wait, whose `isIn` says whether it has been admitted. */
  function watch(start) {
    const controller = new AbortController();
    const waiter = { isIn: false, abort: () => controller.abort() };
    start({ signal: controller.signal }).then(
      () => Object.assign(waiter, { isIn: true }),
      () => {},
    );
    return waiter;
  }
  const isKeptOut = async (limiter, id = 'a') => {
    const { allowed, count, limit } = await limiter.peek(id);
    return !allowed && count < limit;
  };
  /** Lifting a block that is not there wakes the id's lines. */
  const step = async (limiter, seconds) => {
    clock.set(seconds);
    await limiter.unblock('a');
    await limiter.peek('a');
  };

  /** Of 10 in a second, a waiter needs 8, and has been overtaken. It now holds the place, and is due at 1.2 s. */
  async function overtaken(options) {
    const limiter = make(10, 1, options);
    await limiter.consume('a', { cost: 4 });
    const waiter = watch((own) => limiter.wait('a', { cost: 8, ...own }));
    await step(limiter, 0.1);
    expect(await isKeptOut(limiter)).toBe(false);
    clock.set(0.2);
    await limiter.consume('a', { cost: 4 });
    await step(limiter, 0.2);
    await until(() => isKeptOut(limiter));
    return { limiter, waiter };
  }

  describe.each(['log', 'counter', 'bucket'])('a %s', (algorithm) => {
    test('keeps others out for a waiter that was overtaken, until it is in', async () => {
      const { limiter, waiter } = await overtaken({ algorithm });
      const denial = await limiter.consume('a');
      expect(denial).toMatchObject({ allowed: false, remaining: 0, degraded: false });
      expect(denial.retryAfterMs).toBeGreaterThanOrEqual(400);
      expect(denial.retryAfterMs).toBeLessThanOrEqual(1010);
      expect(await limiter.isAllowed('a')).toEqual({ allowed: false, count: denial.count });
      expect(await limiter.consume('a', { cost: 0 })).toMatchObject({ allowed: true, count: denial.count });
      expect(
        (
          await RateLimiter.consumeAll([
            { limiter, id: 'a' },
            { limiter, id: 'b' },
          ])
        ).allowed,
      ).toBe(false);
      expect(await limiter.consume('b')).toMatchObject({ allowed: true, count: 1 });
      await step(limiter, 1.22);
      await until(() => waiter.isIn);
      expect(await limiter.consume('a')).toMatchObject({ allowed: true, count: 9 });
    });

    test('lets them in once the waiter aborts', async () => {
      const { limiter, waiter } = await overtaken({ algorithm });
      waiter.abort();
      expect(await limiter.consume('a')).toMatchObject({ allowed: true });
    });
  });

  test('a place starts no block, and is none to lift', async () => {
    const { limiter } = await overtaken({ blockInSeconds: 100 });
    expect((await limiter.consume('a')).retryAfterMs).toBeLessThanOrEqual(1010);
    expect(await limiter.unblock('a')).toBe(false);
    expect((await limiter.consume('a', { cost: 3 })).retryAfterMs).toBe(100_000);
  });

  test("a quota's waiter is the first of the new period, and keeps nobody out before its last second", async () => {
    const quota = make.quota(10, 'day', { name: 'calls' });
    await quota.consume('a', { cost: 4 });
    const waiter = watch((own) => quota.wait('a', { cost: 8, ...own }));
    await step(quota, 1000);
    expect(await quota.consume('a')).toMatchObject({ allowed: true });
    await step(quota, 86_399.5);
    await until(() => isKeptOut(quota));
    clock.set(86_400);
    const small = await atOnce(5, () => quota.consume('a'));
    await until(() => waiter.isIn);
    expect(await quota.usage('a')).toMatchObject({ count: 8 + admitted(small) });
  });

  test('a group holds no place on a limit that others need while a slower one holds it up', async () => {
    const [shared, own] = [
      make([
        { limit: 10, windowInSeconds: 1 },
        { limit: 1e6, windowInSeconds: 86_400 },
      ]),
      make(10, 3600),
    ];
    await Promise.all([shared.consume('a', { cost: 10 }), own.consume('a', { cost: 4 })]);
    watch((options) =>
      RateLimiter.waitAll(
        [
          { limiter: shared, id: 'a' },
          { limiter: own, id: 'a', cost: 8 },
        ],
        options,
      ),
    );
    await step(own, 5);
    await until(async () => {
      clock.now++;
      await Promise.all([own.consume('a', { cost: 3, limit: 1000 }), own.unblock('a')]);
      return !(await own.peek('a', { limit: 10_000 })).allowed;
    });
    expect(await shared.consume('a')).toMatchObject({ allowed: true });
  });

  test.each([1, 2, 3])(
    'no span passes the limit while places are held, given up and taken, with seed %i',
    async (seed) => {
      const [random, limiter, other] = [seeded(seed), make(20, 1), make(30, 1)];
      const [hits, waiters] = [[], []];
      let keptOut = 0;
      const log = (cost) => (decision) => {
        if (decision.allowed) hits.push({ at: chargeOf(decision).hitTime, cost });
        else if (decision.count + cost <= 20) keptOut++;
      };
      for (let round = 0; round < 400; round++) {
        clock.now += random.below(60);
        const [roll, cost] = [random.below(20), 1 + random.below(15)];
        const alone = (own) => limiter.wait('a', { cost, limit: 18 + (round % 3), ...own }).then(log(cost));
        const together = (own) =>
          RateLimiter.waitAll(
            [
              { limiter, id: 'a', cost },
              { limiter: other, id: 'a', cost },
            ],
            own,
          ).then(({ decisions }) => log(cost)(decisions[0]));
        if (roll < 2) waiters.push(watch(roll ? alone : together));
        else if (roll < 3 && waiters.length > 0) random.pick(waiters.slice(-5)).abort();
        else await limiter.consume('a').then(log(1));
        await limiter.unblock('a');
      }
      await until(async () => {
        clock.now += 200;
        await limiter.consume('a').then(log(1));
        await limiter.unblock('a');
        return limiter.stats().waiting === 0;
      });
      const unitsUpTo = (end) =>
        hits.filter(({ at }) => at > end - 1000 && at <= end).reduce((sum, { cost }) => sum + cost, 0);
      expect(Math.max(...hits.map(({ at }) => unitsUpTo(at)))).toBe(20);
      expect(keptOut).toBeGreaterThan(20);
    },
  );
});
