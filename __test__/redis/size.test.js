// How much room and time a key takes, and that it goes away.

const { startClockProxy } = require('../support/proxy');
const { open, strictRedis, TestClock, useClockedRedis } = require('../support/stores');
const { admitted, atOnce, inTurn, until } = require('../support/util');

const clock = new TestClock();
const redis = useClockedRedis(clock);

const make = (limit, seconds, options) =>
  open(limit, seconds, { ...strictRedis(redis.url), denyCacheMs: 0, ...options });
const theKey = async () => (await redis.client.keys('*'))[0];
async function storedBytes() {
  const [{ client }, key] = [redis.server, await theKey()];
  if ((await client.type(key)) === 'string') return client.strlen(key);
  return Buffer.concat(await client.lrangeBuffer(key, 0, -1)).length;
}
const memoryUsage = async () => redis.client.memory('USAGE', await theKey(), 'SAMPLES', 0);
const everyMs = (count, call, stepMs = 1) =>
  inTurn(count, () => {
    clock.now += stepMs;
    return call();
  });

test.each([60, 86_400])(
  '1,000 hits in distinct milliseconds of %i s take at most 10,000 bytes',
  async (seconds) => {
    const limiter = make(1000, seconds);
    expect(admitted(await everyMs(1000, () => limiter.consume('a'), seconds))).toBe(1000);
    expect(await memoryUsage()).toBeLessThanOrEqual(10_000);
  },
);

test('a flood of consume leaves the key as it was', async () => {
  const limiter = make(5, 60);
  await everyMs(5, () => limiter.consume('a'));
  const before = await redis.client.dumpBuffer(await theKey());
  await everyMs(2000, () => atOnce(10, () => limiter.consume('a')));
  expect(await redis.client.dumpBuffer(await theKey())).toEqual(before);
});

test('a flood of isAllowed stops growing the key at 1,005 entries', async () => {
  const limiter = make(5, 60);
  await everyMs(1005, () => limiter.isAllowed('a'));
  const before = await storedBytes();
  const attempts = (await everyMs(1900, () => atOnce(10, () => limiter.isAllowed('a')))).flat();
  expect(new Set(attempts.map(({ count }) => count))).toEqual(new Set([1005]));
  expect(await storedBytes()).toBe(before);
});

test.each([
  [1e4, 60, 'string'],
  [1e9, 3600, 'string'],
  [1e12, 50, 'string'],
  [1e12, 366 * 86_400, 'string'],
  [1e12, 366 * 86_400, 'list'],
])('a counter of %d in %i s stays under 1.5 kB as a %s', async (limit, seconds, type) => {
  const { url } = await startClockProxy(redis.server, clock, { asCluster: type === 'list' });
  const limiter = make(limit, seconds, { algorithm: 'counter', redis: url });
  const charge = async () => {
    expect((await limiter.consume('a', { cost: limit / 250 })).allowed).toBe(true);
    return memoryUsage();
  };
  expect(Math.max(...(await everyMs(800, charge, seconds * 5)))).toBeLessThan(1500);
  expect(await redis.client.type(await theKey())).toBe(type);
});

test('a log in steady use does not grow', async () => {
  const limiter = make(1000, 0.3);
  await everyMs(300, () => limiter.consume('a'));
  const full = await storedBytes();
  await everyMs(3000, () => limiter.consume('a'));
  expect(await storedBytes()).toBeLessThan(full + 200);
});

test('a long log is a list, and a string again once it is short', async () => {
  const limiter = make(1000, 1);
  const typeAfter = async (count, stepMs) =>
    (await everyMs(count, () => limiter.consume('a'), stepMs)) && redis.client.type(await theKey());
  expect([await typeAfter(160, 1), await typeAfter(1, 1), await typeAfter(12, 100)]).toEqual([
    'string',
    'list',
    'string',
  ]);
});

test.each([1, 100, 200])('hits that are refunded %i later do not pile up behind a live one', async (lag) => {
  const limiter = make(1000, 600);
  await limiter.consume('a');
  const charges = [];
  await everyMs(5000, async () => {
    if (charges.push(await limiter.consume('a')) > lag) await limiter.refund(charges.shift());
  });
  expect((await limiter.peek('a')).count).toBe(lag + 1);
  expect(await storedBytes()).toBeLessThan(500 + 7 * lag);
});

test('no operation scans a log of 20,000 entries', async () => {
  const limiter = make(20_000, 86_400);
  const decisions = await everyMs(19_999, () => limiter.consume('a'));
  // Commands are counted, since time on a busy machine proves nothing. The log has over 1,200 blocks.
  const commandsOf = async (call) => {
    await redis.client.config('RESETSTAT');
    await call();
    expect((await redis.server.commandStats('lrange')).calls).toBe(0);
    return Number(await redis.server.info('total_commands_processed'));
  };
  const calls = [
    async () => expect(await limiter.consume('a')).toMatchObject({ allowed: true, count: 20_000 }),
    async () => expect(await limiter.consume('a')).toMatchObject({ allowed: false }),
    async () => expect(await limiter.peek('a', { cost: 10_000 })).toMatchObject({ retryAfterMs: 86_390_001 }),
    async () => expect(await limiter.refund(decisions[10_000])).toBe(1),
    async () => expect(await limiter.peek('a', { cost: 12_000 })).toMatchObject({ retryAfterMs: 86_392_001 }),
    async () => {
      clock.set(86_418);
      expect(await limiter.consume('a')).toMatchObject({ allowed: true, count: 2001 });
    },
  ];
  for (const call of calls) expect(await commandsOf(call)).toBeLessThan(100);
  expect(await storedBytes()).toBeLessThan(20_000);
}, 120_000);

describe('a key outlives its newest hit and its block, by one step of its expiry at most', () => {
  const twice = (call) => (limiter) => everyMs(2, () => limiter[call]('a'), 5000);
  const hits = (count) => (limiter) => everyMs(count, () => limiter.consume('a'), 100);
  const refundFirst = async (limiter) => limiter.refund((await twice('consume')(limiter))[0]);
  test.each([
    ['consume', [9, 60], twice('consume'), 60],
    ['a denied isAllowed', [0, 60], twice('isAllowed'), 60],
    ['many hits', [999, 60], hits(100), 60],
    ['the hit that makes it a list', [999, 60], hits(161), 60],
    ['a new block of entries', [999, 60], hits(193), 60],
    ['a hit after all expired', [9, 1], twice('consume'), 1],
    ['a hit in a window of a day', [9, 86_400], twice('consume'), 86_400],
    ['a refund', [9, 60], refundFirst, 60],
    ['block', [9, 60], (limiter) => limiter.block('a', 600), 600],
    ['a short block', [9, 60], (limiter) => Promise.all([limiter.consume('a'), limiter.block('a', 1)]), 60],
    ['blockInSeconds', [1, 60, { blockInSeconds: 600 }], twice('consume'), 600],
    ['isAllowed in a block', [0, 60, { blockInSeconds: 600 }], twice('isAllowed'), 595],
    [
      'the counter',
      [9, 600, { algorithm: 'counter' }],
      (limiter) => everyMs(1, () => limiter.consume('a'), 1000),
      609,
    ],
  ])('after %s', async (_, args, act, seconds) => {
    await act(make(...args));
    const [[, ttl], [, [serverSeconds, micros]]] = await redis.client
      .multi()
      .pttl(await theKey())
      .time()
      .exec();
    const spareMs = serverSeconds * 1000 + micros / 1000 + ttl - (clock.now + seconds * 1000);
    expect(spareMs).toBeGreaterThanOrEqual(0);
    expect(spareMs).toBeLessThan(args[1] < 15 ? 1100 : 4100);
  });
});

test("keys go by Redis's own clock, and calls that change nothing make none", async () => {
  const limiter = open(1, 0.05, strictRedis(redis.server.url));
  await Promise.all([
    limiter.ready(),
    limiter.peek('a'),
    limiter.consume('a', { cost: 2 }),
    limiter.reset('a'),
  ]);
  expect(await redis.client.dbsize()).toBe(0);
  await limiter.consume('a');
  await until(async () => (await theKey()) === undefined);
});
