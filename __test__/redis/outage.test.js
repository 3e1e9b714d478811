// What each method answers under each `onStoreError`.

const { once } = require('node:events');
const RateLimiter = require('sliding-limiter');
const { REFUSED, startRedis } = require('../support/redis');
const { open, PATIENT, record } = require('../support/stores');
const { inTurn, until, verdicts } = require('../support/util');

const unavailable = { code: 'STORE_UNAVAILABLE' };
let server;
beforeEach(async () => {
  server = await startRedis();
});
const make = (limit, options) => open(limit, 600, { redis: server.url, ...PATIENT, ...options });

async function bringBack(limiter) {
  await Promise.all([once(limiter, 'recovered'), server.start()]);
}

describe.each(['memory', 'allow', 'deny', 'throw'])("under '%s'", (onStoreError) => {
  test('reset, block and ready reject with the cause', async () => {
    const limiter = make(2, { onStoreError });
    await server.kill();
    for (const call of [() => limiter.reset('a'), () => limiter.block('a', 5), () => limiter.ready()]) {
      const error = await call().catch((thrown) => thrown);
      expect(error).toBeInstanceOf(RateLimiter.RateLimiterError);
      expect(error).toMatchObject({ ...unavailable, message: expect.stringMatching(REFUSED) });
    }
    expect(warnings()).toMatchObject([
      { message: expect.stringContaining(`onStoreError: '${onStoreError}'`) },
    ]);
  });

  test('a refund of what Redis charged takes nothing, and works once Redis is back', async () => {
    const limiter = make(2, { onStoreError });
    const decision = await limiter.consume('a');
    await server.client.save();
    await server.kill();
    await limiter.ready().catch(() => {});
    const outcome = await limiter.refund(decision).catch((error) => error.code);
    expect(outcome).toBe(onStoreError === 'throw' ? 'STORE_UNAVAILABLE' : 0);
    await bringBack(limiter);
    expect(await limiter.refund(decision)).toBe(1);
  });
});

test("'allow' admits with a count of 0, and charges nothing", async () => {
  const limiter = make(1, { onStoreError: 'allow' });
  await server.kill();
  for (const method of ['consume', 'consume', 'peek', 'wait']) {
    const decision = await limiter[method]('a');
    expect(decision).toMatchObject({
      allowed: true,
      count: 0,
      remaining: 1,
      retryAfterMs: 0,
      degraded: true,
    });
    expect(await limiter.refund(decision)).toBe(0);
  }
  expect(await limiter.isAllowed('a')).toStrictEqual({ allowed: true, count: 0 });
});

test("'deny' asks for a retry in a second, and wait waits for Redis", async () => {
  const limiter = make(1, { onStoreError: 'deny' });
  await server.kill();
  for (const method of ['consume', 'peek']) {
    expect(await limiter[method]('a')).toMatchObject({
      allowed: false,
      remaining: 0,
      retryAfterMs: 1000,
      degraded: true,
    });
  }
  expect(await limiter.isAllowed('a')).toStrictEqual({ allowed: false, count: 0 });
  const waiting = limiter.wait('a');
  await server.start();
  expect(await waiting).toMatchObject({ allowed: true, degraded: false });
});

test.each(['isAllowed', 'consume', 'peek', 'wait'])("'throw' rejects %s", async (method) => {
  await server.kill();
  await expect(make(1, { onStoreError: 'throw' })[method]('a')).rejects.toMatchObject(unavailable);
});

describe("'memory'", () => {
  test('answers every kind of call by the same rules', async () => {
    const limiter = make(2);
    await server.kill();
    const decision = await limiter.wait('a', { cost: 2 });
    expect(await limiter.peek('a')).toMatchObject({ allowed: false, count: 2, degraded: true });
    expect(await limiter.refund(decision, 1)).toBe(1);
    expect(await limiter.isAllowed('a')).toStrictEqual({ allowed: true, count: 2 });
  });

  test.each(['consume', 'isAllowed'])(
    'gives no fresh allowance to an id that Redis just denied in %s',
    async (method) => {
      const limiter = make(1, { denyCacheMs: 0 });
      await inTurn(2, () => limiter[method]('a'));
      await limiter.consume('a', { cost: 0, limit: 2 });
      await server.kill();
      const denial = await limiter.consume('a');
      expect(denial).toMatchObject({ allowed: false, degraded: true });
      expect(denial.retryAfterMs).toBeGreaterThan(500_000);
      expect((await limiter.consume('b')).allowed).toBe(true);
    },
  );

  test("lets that id in again after Redis's wait", async () => {
    const limiter = open(1, 0.3, { redis: server.url, ...PATIENT });
    await Promise.all([limiter.consume('a'), limiter.consume('a')]);
    await server.kill();
    expect(await limiter.wait('a')).toMatchObject({ allowed: true, degraded: true });
  });

  test('upholds a block that this limiter made', async () => {
    const limiter = make(1);
    await limiter.block('a', 600);
    await server.kill();
    expect((await limiter.consume('a')).allowed).toBe(false);
  });

  test('keeps its counts from one outage to the next, and never writes or refunds them to Redis', async () => {
    const limiter = make(3);
    const events = record(limiter);
    await server.kill();
    const [first] = await inTurn(2, () => limiter.consume('a'));
    await bringBack(limiter);
    expect(await limiter.consume('a')).toMatchObject({ count: 1, degraded: false });
    expect(await limiter.refund(first)).toBe(1);
    expect((await limiter.peek('a')).count).toBe(1);
    await server.kill();
    expect(verdicts(await inTurn(3, () => limiter.consume('a')))).toEqual([true, true, false]);
    expect(events).toEqual(['STORE_UNAVAILABLE', 'recovered', 'STORE_UNAVAILABLE']);
  });
});

test('a listener that throws harms no call, and one that is removed is not called', async () => {
  const removed = jest.fn();
  const limiter = make(1).on('degraded', removed).off('degraded', removed);
  limiter.on('degraded', () => {
    throw new Error('oops');
  });
  await server.kill();
  expect((await limiter.consume('a')).allowed).toBe(true);
  await until(() => warnings().length > 0);
  expect(warnings()).toMatchObject([{ code: 'LISTENER', message: expect.stringContaining('oops') }]);
  expect(removed).not.toHaveBeenCalled();
});

test('a refund that a full Redis refused can be tried again', async () => {
  const limiter = make(5);
  record(limiter);
  const decision = await limiter.consume('a');
  await limiter.consume('a');
  const refundAt = async (maxmemory) =>
    (await server.client.config('SET', 'maxmemory', maxmemory)) && limiter.refund(decision);
  expect([await refundAt(1), await refundAt(0)]).toEqual([0, 1]);
});

test('a wait that close() ends while Redis admits it is not left charged', async () => {
  const limiter = make(5);
  const waiting = expect(limiter.wait('a')).rejects.toMatchObject({ code: 'CLOSED' });
  await Promise.all([limiter.close(), waiting]);
  expect((await make(5).peek('a')).count).toBe(0);
});
