const { hasWritten, startLinkedRedis, TRANSPORTS } = require('../support/outages');
const { admitted, inTurn, until } = require('../support/util');

const BUCKET = { algorithm: 'bucket', denyCacheMs: 0 };
const [HOUR, DAY] = [3600, 86_400];
const flood = async (limiter, id = 'a') => admitted(await inTurn(120, () => limiter.consume(id)));

test.each([
  [70, undefined, 30],
  [100, undefined, 0],
  [40, undefined, 100],
  [70, 0.5, 15],
  [40, 0.25, 25],
])('with %i of 100 in use and a share of %p, the fallback admits %i', async (cost, outageShare, expected) => {
  const redis = await startLinkedRedis();
  const limiter = redis.make(1, HOUR, { ...BUCKET, burst: 100, outageShare });
  await limiter.consume('a', { cost });
  await redis.cut(limiter);
  expect(await flood(limiter)).toBe(expected);
  expect(await limiter.consume('a')).toMatchObject({ degraded: true, remaining: 0 });
});

test('the fallback refills at the rate, once and not twice, and at its share of it', async () => {
  const redis = await startLinkedRedis();
  let now = 0;
  const limiter = redis.make(8, HOUR, { ...BUCKET, burst: 100, outageShare: 0.5, clock: () => now });
  await limiter.consume('a', { cost: 100 });
  await redis.cut(limiter);
  expect((await limiter.consume('a')).retryAfterMs).toBe(900_000);
  now += 1000 * HOUR;
  expect(await flood(limiter)).toBe(4);
});

describe.each(['before', 'during'])('a peek with other terms %s an outage', (when) => {
  test.each([
    [1, 1e9, 0],
    [1e9, 1, 10],
  ])('leaves a rate of %i as it is', async (limit, peeked, expected) => {
    const redis = await startLinkedRedis();
    const limiter = redis.make(1, HOUR, { ...BUCKET, burst: 10 });
    await limiter.settle(await limiter.consume('a', { cost: 10, limit }), limit > 1 ? 50_000 : 10);
    if (when === 'during') await redis.cut(limiter);
    await limiter.peek('a', { limit: peeked });
    if (when === 'before') await redis.cut(limiter);
    // At the fast rate that debt takes 180 ms.
    const start = performance.now();
    await until(() => performance.now() > start + 200);
    expect(admitted(await inTurn(10, () => limiter.consume('a', { limit })))).toBe(expected);
  });
});

test('a peek at another burst moves no count', async () => {
  const redis = await startLinkedRedis();
  const limiter = redis.make(1, HOUR, { ...BUCKET, burst: 10, outageShare: 0.5 });
  await limiter.consume('a', { cost: 6 });
  await redis.cut(limiter);
  expect(await limiter.peek('a', { burst: 4 })).toMatchObject({ allowed: false, degraded: true });
  expect(await flood(limiter)).toBe(2);
});

test('it keeps a block and a debt, and forgets them with a reset', async () => {
  const redis = await startLinkedRedis();
  const [limiter, other] = [0, 1].map(() => redis.make(1, HOUR, { ...BUCKET, burst: 10 }));
  await other.block('a', 600);
  await limiter.consume('a');
  await limiter.settle(await limiter.consume('b', { cost: 6 }), 12);
  await limiter.consume('c', { cost: 10 });
  await limiter.reset('c');
  await redis.cut(limiter);
  expect([await flood(limiter), await flood(limiter, 'c')]).toEqual([0, 10]);
  expect(await limiter.consume('b')).toMatchObject({ allowed: false, count: 12 });
});

test.each([
  ['allow', 120],
  ['deny', 0],
])("under '%s' it admits %i", async (onStoreError, expected) => {
  const redis = await startLinkedRedis();
  const limiter = redis.make(1, HOUR, { ...BUCKET, burst: 10, onStoreError });
  await redis.cut(limiter);
  expect([await flood(limiter), (await limiter.consume('a')).limit]).toEqual([expected, 10]);
});

describe.each(TRANSPORTS)('on %s', (transport) => {
  test('a budget starts from its last count, is rationed, and is written afterwards', async () => {
    const redis = await startLinkedRedis(transport);
    const limiter = redis.make(100, 30 * DAY, { ...BUCKET, burst: 200 });
    await limiter.consume('a', { cost: 45 });
    await redis.cut(limiter);
    const first = await limiter.consume('a');
    expect([first.count, await flood(limiter)]).toEqual([46, 9]);
    const receipt = limiter.receipt(first);
    redis.link.mend();
    await until(async () => !(await limiter.peek('a')).degraded);
    await hasWritten(limiter);
    expect(await redis.count(30 * DAY, 'a', { name: 'it', ...BUCKET })).toBe(55);
    await limiter.settle(receipt, 0);
    expect(await redis.count(30 * DAY, 'a', { name: 'it', ...BUCKET })).toBe(54);
  });

  test('settlements that Redis could not take are made once', async () => {
    const redis = await startLinkedRedis(transport);
    const limiter = redis.make(1, HOUR, { ...BUCKET, burst: 1000 });
    const [low, high] = await inTurn(2, () => limiter.consume('a', { cost: 100 }));
    await redis.cut(limiter);
    expect([await limiter.settle(low, 10), await limiter.settle(high, 500)]).toEqual([true, true]);
    redis.link.mend();
    await hasWritten(limiter);
    expect(await redis.count(HOUR, 'a', { name: 'it', ...BUCKET })).toBe(510);
  });
});
