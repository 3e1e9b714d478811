// `prefetchMs` in one process. The windows are so long that no unit's time ends by itself.

const express = require('express');
const RateLimiter = require('sliding-limiter');
const { rateLimit } = require('sliding-limiter/express');
const WasmLimiter = require('sliding-limiter/wasm');
const { serve } = require('../support/apps');
const { connect } = require('../support/clients');
const { startRedis } = require('../support/redis');
const { onRedis, open, PATIENT, strictRedis, useStore } = require('../support/stores');
const { startCluster } = require('../support/topologies');
const { admitted, atOnce, inTurn, sleep, until } = require('../support/util');
const { traced, warmUp } = require('./support');

const [LIMIT, SECONDS, AHEAD] = [3200, 3600, { prefetchMs: 120_000 }];

describe.each([
  ['one server', onRedis(async () => (await startRedis()).url)],
  ['a cluster', onRedis(async () => (await startCluster()).redis)],
  ['ioredis', onRedis(async () => connect('ioredis', (await startRedis()).url))],
  ['node-redis and wasm', onRedis(async () => connect('node-redis', (await startRedis()).url), WasmLimiter)],
])('on %s', (_, setUp) => {
  const make = useStore(setUp);
  let [limiter, exact] = [];
  beforeEach(() => {
    [limiter, exact] = [make(LIMIT, SECONDS, AHEAD), make(LIMIT, SECONDS)];
  });
  const stored = async (id = 'a') => (await exact.peek(id)).count;

  test('a busy id is admitted with no round trip, and close gives back the rest', async () => {
    const { length } = await warmUp(limiter, 'a');
    const calls = await inTurn(400, async () => {
      // A trip that lets the next lot arrive, as the time between two requests would.
      await exact.peek('other');
      return traced(limiter, 'a');
    });
    expect(calls.filter(({ isLocal }) => isLocal).length).toBeGreaterThan(360);
    // Redis's own answers also count a lot that was on its way.
    const isOff = ({ isLocal, decision }, call) => isLocal && decision.count !== length + call + 1;
    expect(calls.filter(isOff)).toEqual([]);
    const last = calls.findLastIndex(({ isLocal }) => isLocal);
    const count = length + last + 1;
    expect(calls[last].decision).toEqual({
      ...{ allowed: true, limit: LIMIT, count, remaining: LIMIT - count },
      ...{ retryAfterMs: 0, resetMs: expect.any(Number), windows: [expect.any(Object)], degraded: false },
    });
    const held = (await stored()) - length - 400;
    expect([held > 0, held <= (LIMIT - length - 400) / 16]).toEqual([true, true]);
    expect(limiter.stats()).toMatchObject({ allowed: length + 400, pending: 0 });
    await limiter.close();
    expect(await stored()).toBe(length + 400);
  });

  test('stats count a pending call that is made as a lot arrives', async () => {
    await warmUp(limiter, 'a');
    const seen = await inTurn(100, async () => {
      // A lot that this orders comes in one reply with the peek, and just behind it.
      const calls = [exact.peek('a'), limiter.consume('a')];
      await calls[0];
      const { pending } = limiter.stats();
      calls.push(limiter.peek('other'));
      const added = limiter.stats().pending - pending;
      await Promise.all(calls);
      return added;
    });
    expect(new Set(seen)).toEqual(new Set([1]));
  });

  test('admits exactly the limit, and charges nothing ahead past half of it', async () => {
    const { length } = await warmUp(limiter, 'a');
    const calls = (await inTurn(100, () => atOnce(40, () => traced(limiter, 'a')))).flat();
    expect(length + admitted(calls.map(({ decision }) => decision))).toBe(LIMIT);
    const local = calls.filter(({ isLocal, decision }) => isLocal && decision.allowed);
    expect(local.length).toBeGreaterThan(500);
    // The last lot is used after the calls that missed it.
    expect(Math.max(...local.map(({ decision }) => decision.count))).toBeLessThanOrEqual(LIMIT / 2 + 40);
  });

  test.each([
    ['a refund', (decision) => limiter.refund(decision), -5],
    ['a lower settlement', (decision) => limiter.settle(decision, 2), -3],
    ['a higher settlement', (decision) => limiter.settle(decision, 12), 7],
    ["another limiter's settlement", (decision) => exact.settle(limiter.receipt(decision), 1), -4],
  ])('%s of a local decision changes its units alone, once', async (_, change, difference) => {
    const decisions = await warmUp(limiter, 'a', { cost: 5 });
    await inTurn(2, () => change(decisions.at(-1)));
    await limiter.close();
    expect(await stored()).toBe(5 * decisions.length + difference);
  });

  test('an id in debt gets nothing that was held', async () => {
    await limiter.settle((await warmUp(limiter, 'a')).at(-1), LIMIT);
    expect(await limiter.consume('a')).toMatchObject({ allowed: false });
  });

  test('held units never deny a large cost', async () => {
    const { length } = await warmUp(limiter, 'a');
    expect(await limiter.consume('a', { cost: LIMIT - length })).toMatchObject({
      allowed: true,
      count: LIMIT,
    });
  });

  test("a call's own lower limit is not met from held units", async () => {
    const { length } = await warmUp(limiter, 'a');
    expect(await limiter.consume('a', { limit: length })).toMatchObject({ allowed: false, count: length });
  });

  test('its own block and reset apply at once', async () => {
    await warmUp(limiter, 'a');
    await limiter.block('a', 600);
    expect(await limiter.consume('a')).toMatchObject({ allowed: false });
    await warmUp(limiter, 'b');
    await limiter.reset('b');
    expect(await limiter.consume('b')).toMatchObject({ allowed: true, count: 1 });
  });

  test.each([
    ['peek', () => limiter.peek('a'), 0],
    ['isAllowed', () => limiter.isAllowed('a'), 1],
    ['wait', () => limiter.wait('a'), 1],
    [
      'consumeAll',
      async () => (await limiter.constructor.consumeAll([{ limiter, id: 'a' }])).decisions[0],
      1,
    ],
  ])('%s asks Redis, and counts no held unit', async (_, call, cost) => {
    const { length } = await warmUp(limiter, 'a');
    await stored();
    expect((await call()).count).toBe(length + cost);
  });

  test('the tightest of several windows decides what is held', async () => {
    const windows = [
      { limit: 100_000, windowInSeconds: 2 * SECONDS },
      { limit: 640, windowInSeconds: SECONDS },
    ];
    const layered = make(windows, AHEAD);
    const decisions = await warmUp(layered, 'a', { cost: 2 });
    const counts = decisions.at(-1).windows.map(({ count }) => count);
    expect(counts).toEqual([2 * decisions.length, 2 * decisions.length]);
    const more = await inTurn(400, () => layered.consume('a', { cost: 2 }));
    expect(decisions.length + admitted(more)).toBe(320);
  });

  test('works with the counter', async () => {
    const counter = make(LIMIT, SECONDS, { ...AHEAD, algorithm: 'counter' });
    const { length } = await warmUp(counter, 'a');
    await counter.close();
    expect(await stored()).toBe(length);
  });

  test.each([
    ['one that is seen once', LIMIT, 1],
    ['one whose limit is small', 63, 20],
  ])('nothing is charged ahead for %s', async (_, limit, calls) => {
    await inTurn(calls, () => limiter.consume('a', { limit }));
    expect(await stored()).toBe(calls);
  });
});

describe('on one server', () => {
  let server;
  beforeEach(async () => {
    server = await startRedis();
  });

  test('the middleware takes it, and then asks Redis for few of its requests', async () => {
    const options = { limit: 100_000, windowInSeconds: SECONDS, ...AHEAD, ...strictRedis(server.url) };
    const ask = await serve(express().use(rateLimit(options), (_, response) => response.send('ok')));
    const responses = await inTurn(200, () => ask());
    expect(responses[199].headers.ratelimit).toContain('r=99800');
    expect((await server.commandStats('evalsha')).calls).toBeLessThan(40);
  });

  test('held units outlast the start of an outage, and then onStoreError answers', async () => {
    const limiter = open(LIMIT, SECONDS, { redis: server.url, ...AHEAD, ...PATIENT, onStoreError: 'deny' });
    const { length } = await warmUp(limiter, 'a');
    const { count } = await open(LIMIT, SECONDS, { redis: server.url, ...PATIENT }).peek('a');
    await server.kill();
    const decisions = await inTurn(200, () => limiter.consume('a'));
    expect([admitted(decisions) > 0, length + admitted(decisions) <= count]).toEqual([true, true]);
    expect(decisions[199]).toMatchObject({ allowed: false, degraded: true });
  });

  test('holds units for at most 10,000 ids', async () => {
    const options = strictRedis(server.url);
    const [limiter, exact] = [open(LIMIT, SECONDS, { ...options, ...AHEAD }), open(LIMIT, SECONDS, options)];
    for (let from = 0; from < 12_000; from += 1000)
      await inTurn(2, () => atOnce(1000, (id) => limiter.consume(from + id)));
    // The last round of lots leaves within 50 ms.
    await sleep(100);
    const holders = async () =>
      (await atOnce(12_000, (id) => exact.peek(id))).filter(({ count }) => count > 2).length;
    await until(async () => (await holders()) >= 10_000);
    expect(await holders()).toBe(10_000);
  });

  test('unused units go back when their time ends', async () => {
    const options = strictRedis(server.url);
    const limiter = open(LIMIT, SECONDS, { ...options, prefetchMs: 500 });
    const exact = open(LIMIT, SECONDS, options);
    const { length } = await warmUp(limiter, 'a');
    await until(async () => (await exact.peek('a')).count === length);
  });
});

describe('options', () => {
  test.each([
    [[100, 60, { prefetchMs: 6001 }], /prefetchMs.*at most 6000, a tenth of the shortest window/],
    [
      [[60, 1].map((windowInSeconds) => ({ limit: 9, windowInSeconds })), { prefetchMs: 101 }],
      /at most 100,/,
    ],
    [[100, 60, { prefetchMs: -1 }], /prefetchMs/],
    [[100, 60, { prefetchMs: '1s' }], /prefetchMs/],
    [[100, 60, { prefetchMs: 100, layout: 'zset' }], /'zset'.*cannot do prefetchMs/],
  ])('%j is refused', (args, message) => {
    expect(() => new RateLimiter(...args)).toThrow(message);
  });

  test('the memory store has no trip to save, and charges nothing ahead', async () => {
    const limiter = open(LIMIT, 60, { store: 'memory', prefetchMs: '6000' });
    await inTurn(50, () => limiter.consume('a'));
    expect((await limiter.peek('a')).count).toBe(50);
  });

  test('it cannot share keys with a limiter whose short window it would keep shut', async () => {
    const windows = [1, 60].map((windowInSeconds) => ({ limit: 1000, windowInSeconds }));
    open(windows, { name: 'api' });
    open(1000, 60, { name: 'api', prefetchMs: 100 });
    expect(() => open(1000, 60, { name: 'api', prefetchMs: 101 })).toThrow(/prefetchMs 101.*another `name`/);
    open(1000, 60, { name: 'other', prefetchMs: 1000 });
    expect(() => open(windows, { name: 'other' })).toThrow(/prefetchMs 1000.*another `name`/);
  });
});
