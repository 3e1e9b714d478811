const { ConcurrencyLimiter, Quota, RateLimiter } = require('sliding-limiter');
const { open, track } = require('../support/stores');
const { atOnce, seeded } = require('../support/util');

const make = (limit, seconds, options) => open(limit, seconds, { store: 'memory', ...options });
const timeOf = (waiting) => waiting.then(() => Date.now());
beforeEach(() => jest.useFakeTimers({ now: 0 }));

async function timesOf(waits) {
  const times = Promise.all(waits.map(timeOf));
  await jest.runAllTimersAsync();
  return times;
}

describe('priority', () => {
  test('the highest goes first, and equals go in order', async () => {
    const limiter = make(1, 1);
    await limiter.consume('a');
    const waits = [0, -1, 5, undefined, '5', '-0.5'].map((priority) => limiter.wait('a', { priority }));
    expect(await timesOf(waits)).toEqual([3000, 6000, 1000, 4000, 2000, 5000]);
  });

  test('a light call with a higher one does not wait for a heavy one', async () => {
    const limiter = make(3, 10);
    await limiter.consume('a');
    const heavy = limiter.wait('a', { cost: 3 });
    await jest.advanceTimersByTimeAsync(5);
    expect(await timesOf([heavy, limiter.wait('a', { priority: 1 })])).toEqual([10_005, 5]);
  });

  test.each([1, 2, 3])('permits keep that order while others abort, with seed %i', async (seed) => {
    const [random, limiter] = [seeded(seed), track(new ConcurrencyLimiter(1, { store: 'memory' }))];
    const first = await limiter.acquire('a');
    const calls = Array.from({ length: 300 }, () => ({
      priority: random.below(20),
      abort: new AbortController(),
    }));
    const served = [];
    const waits = calls.map(async (call) => {
      const permit = await limiter.wait('a', { priority: call.priority, signal: call.abort.signal });
      served.push(call);
      await permit.release();
    });
    const all = Promise.allSettled(waits);
    await jest.advanceTimersByTimeAsync(1);
    for (let count = 0; count < 100; count++) random.pick(calls).abort.abort();
    await Promise.all([first.release(), all]);
    const kept = calls.filter(({ abort }) => !abort.signal.aborted);
    const numbers = (list) => list.map((call) => calls.indexOf(call));
    expect(numbers(served)).toEqual(numbers(kept.toSorted((one, other) => other.priority - one.priority)));
  });

  test.each(['high', Number.NaN, null, {}])('%p is refused, and charges nothing', async (priority) => {
    const limiter = make(1, 1);
    await expect(limiter.wait('a', { priority })).rejects.toThrow(/priority must be a number/);
    expect(await limiter.peek('a')).toMatchObject({ count: 0 });
  });
});

test('a waiter with a lower limit holds up none with a higher one', async () => {
  const limiter = make(10, 2);
  await limiter.consume('a', { cost: 8 });
  const lower = limiter.wait('a', { limit: 8 });
  await jest.advanceTimersByTimeAsync(5);
  expect(await timesOf([lower, limiter.wait('a')])).toEqual([2000, 5]);
});

test('maxWaiters counts all of the lines of an id', async () => {
  const limiter = make(1, 1, { maxWaiters: 2 });
  await limiter.consume('a', { cost: 5, limit: 5 });
  const waits = [
    limiter.wait('a', { limit: 2 }),
    RateLimiter.waitAll([
      { limiter: make(1, 1), id: 'b' },
      { limiter, id: 'a' },
    ]),
  ];
  await expect(limiter.wait('a')).rejects.toMatchObject({ code: 'QUEUE_FULL' });
  await timesOf(waits);
});

describe('waitAll', () => {
  const both = (requests, tokens, cost) => [
    { limiter: requests, id: 'a' },
    { limiter: tokens, id: 'a', cost },
  ];

  test('starts no more at once than each limit allows', async () => {
    const [requests, tokens] = [make(3, 0.5), make(1000, 2)];
    await tokens.consume('a', { cost: 1000 });
    const waits = Array.from({ length: 11 }, () => RateLimiter.waitAll(both(requests, tokens, 10)));
    expect(await timesOf(waits)).toEqual([2000, 2000, 2000, 2500, 2500, 2500, 3000, 3000, 3000, 3500, 3500]);
  });

  test('holds no charge while it waits, and gives the decisions in the order of the entries', async () => {
    const [requests, tokens] = [make(3, 10), make(100, 1)];
    await tokens.consume('a', { cost: 100 });
    const waiting = RateLimiter.waitAll(both(requests, tokens, 40).reverse());
    await jest.advanceTimersByTimeAsync(500);
    expect([(await requests.peek('a')).count, requests.stats().waiting, tokens.stats().waiting]).toEqual([
      0, 1, 1,
    ]);
    await jest.runAllTimersAsync();
    const { decisions, ...outcome } = await waiting;
    expect(outcome).toEqual({ allowed: true, retryAfterMs: 0, degraded: false });
    expect(decisions).toMatchObject([{ count: 40 }, { count: 1 }]);
    expect([await tokens.settle(decisions[0], 5), requests.stats()]).toMatchObject([
      true,
      { allowed: 1, denied: 0, waiting: 0 },
    ]);
  });

  test('heeds priority however the entries are ordered', async () => {
    const [requests, tokens] = [make(1, 1), make(100, 1)];
    await requests.consume('a');
    const entries = both(requests, tokens, 1);
    const waits = [RateLimiter.waitAll(entries), RateLimiter.waitAll(entries.toReversed(), { priority: 1 })];
    expect(await timesOf(waits)).toEqual([2000, 1000]);
  });

  test('mixes a log, a bucket and a quota, and starts no block', async () => {
    const limiters = [
      make(2, 1, { blockInSeconds: 900_000 }),
      make(1, 1, { algorithm: 'bucket', burst: 3 }),
      track(new Quota(4, 'day', { store: 'memory', name: 'calls' })),
    ];
    const waits = Array.from({ length: 5 }, () =>
      RateLimiter.waitAll(limiters.map((limiter) => ({ limiter, id: 'a' }))),
    );
    expect(await timesOf(waits)).toEqual([0, 0, 1000, 1000, 86_400_000]);
  });

  test("any entry's refund wakes it", async () => {
    const [requests, tokens] = [make(3, 10), make(100, 60)];
    const estimate = await tokens.consume('a', { cost: 100 });
    const time = timeOf(RateLimiter.waitAll(both(requests, tokens, 40)));
    await jest.advanceTimersByTimeAsync(5);
    await tokens.refund(estimate);
    expect(await time).toBe(5);
  });

  test.each([
    ['an abort', 'ABORTED', (controller) => controller.abort()],
    ['closing any of its limiters', 'CLOSED', (_, tokens) => tokens.close()],
  ])('%s rejects it', async (_, code, end) => {
    const [requests, tokens, controller] = [make(1, 10), make(100, 1), new AbortController()];
    await requests.consume('a');
    const wait = () => RateLimiter.waitAll(both(requests, tokens, 1), { signal: controller.signal });
    const errors = atOnce(3, () => wait().catch((error) => error.code));
    await jest.advanceTimersByTimeAsync(5);
    await end(controller, tokens);
    expect([await errors, requests.stats().waiting, jest.getTimerCount()]).toEqual([
      [code, code, code],
      0,
      0,
    ]);
  });

  test('refuses at once what can never pass, and charges nothing', async () => {
    const [requests, tokens] = [make(1, 10), make(100, 1)];
    const codeOf = (...args) => RateLimiter.waitAll(...args).catch(({ code }) => code);
    expect([
      await codeOf(both(requests, tokens, 101)),
      await codeOf(both(requests, requests, 1)),
      await codeOf(both(requests, tokens, 1), { cost: 1 }),
      await codeOf(both(requests, tokens, 1), { signal: AbortSignal.abort() }),
    ]).toEqual(['COST_EXCEEDS_LIMIT', 'INVALID_ARGUMENT', 'INVALID_ARGUMENT', 'ABORTED']);
    expect(await requests.peek('a')).toMatchObject({ count: 0 });
    expect(await RateLimiter.waitAll([])).toMatchObject({ allowed: true, decisions: [] });
  });
});
