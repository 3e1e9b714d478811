// What every store and topology must do, in real time.

const path = require('node:path');
const RateLimiter = require('sliding-limiter');
const WasmLimiter = require('sliding-limiter/wasm');
const { connect, connectCluster, LIBRARIES, openPool } = require('../support/clients');
const { startRedis } = require('../support/redis');
const { inMemory, onRedis, useStore } = require('../support/stores');
const { makeCertificates, startCluster, startSentinels, startTls } = require('../support/topologies');
const { admitted, atOnce, inTurn, tempFolder, verdicts } = require('../support/util');

let [server, sentinels, cluster] = [];
beforeAll(async () => {
  [server, sentinels, cluster] = await Promise.all([startRedis(), startSentinels(), startCluster()]);
});

const STORES = {
  memory: inMemory(RateLimiter),
  wasm: inMemory(WasmLimiter),
  Redis: onRedis(() => server.url),
  'a unix socket': onRedis(async () => {
    const socket = path.join(tempFolder(), 'redis.sock');
    await startRedis({ config: [`unixsocket ${socket}`] });
    return `unix://${socket}`;
  }),
  TLS: onRedis(async () => {
    const certificates = await makeCertificates();
    return { port: (await startTls(certificates)).tlsPort, tls: { ca: certificates.read('ca.crt') } };
  }),
  Sentinel: onRedis(() => sentinels.redis),
  Cluster: onRedis(() => cluster.redis),
  'iovalkey, from the wasm entry': onRedis(() => connect('iovalkey', server.url), WasmLimiter),
  'a node-redis pool': onRedis(() => openPool(server.url)),
};
if (process.platform === 'win32') delete STORES['a unix socket'];
for (const library of LIBRARIES) {
  STORES[library] = onRedis(() => connect(library, server.url));
  STORES[`${library} on a cluster`] = onRedis(() => connectCluster(library, cluster));
}

describe.each(Object.keys(STORES))('%s', (store) => {
  const make = useStore(STORES[store]);

  test('isAllowed counts every attempt, and gives exactly two fields', async () => {
    const limiter = make(5, 60);
    expect(await inTurn(7, () => limiter.isAllowed('a'))).toStrictEqual(
      [1, 2, 3, 4, 5, 6, 7].map((count) => ({ allowed: count <= 5, count })),
    );
  });

  test('1,000 calls at once admit the limit, in call order', async () => {
    const limiter = make(5, 60);
    const attempts = await atOnce(1000, () => limiter.isAllowed('a'));
    expect(attempts).toEqual(attempts.map((_, index) => ({ allowed: index < 5, count: index + 1 })));
  });

  test('a flood of isAllowed stops counting at the limit plus 1,000', async () => {
    const limiter = make(5, 60);
    const attempts = await atOnce(3000, () => limiter.isAllowed('a'));
    expect([attempts[1003].count, attempts[1004].count, attempts[2999].count]).toEqual([1004, 1005, 1005]);
  });

  test('a Decision is a plain object with the stated fields', async () => {
    const usage = { limit: 5, count: 2, remaining: 3, resetMs: 60_000 };
    expect(await make(5, 60).consume('a', { cost: 2 })).toStrictEqual({
      allowed: true,
      ...usage,
      retryAfterMs: 0,
      windows: [{ name: '5-in-60s', windowInSeconds: 60, ...usage }],
      degraded: false,
    });
  });

  test('a denied cost is free', async () => {
    const limiter = make(10, 60);
    expect(await inTurn(3, (index) => limiter.consume('a', { cost: [8, 5, 1][index] }))).toMatchObject([
      { allowed: true },
      { allowed: false, remaining: 2 },
      { allowed: true, remaining: 1 },
    ]);
  });

  test('a cost that can never fit waits for ever and harms nothing', async () => {
    const limiter = make(1000, 60);
    expect(await limiter.consume('a', { cost: 5000 })).toMatchObject({
      allowed: false,
      retryAfterMs: Infinity,
    });
    expect((await limiter.consume('a')).allowed).toBe(true);
  });

  test('limit 0 denies all, and cost 0 charges nothing', async () => {
    expect(await make(0, 60).consume('a')).toMatchObject({
      allowed: false,
      retryAfterMs: Infinity,
      resetMs: 0,
    });
    expect(await make(1, 60).consume('a', { cost: 0 })).toMatchObject({
      allowed: true,
      count: 0,
      resetMs: 0,
    });
  });

  test('several windows are charged all or nothing', async () => {
    const limiter = make([
      { limit: 2, windowInSeconds: 30 },
      { limit: 5, windowInSeconds: 60, name: 'minute' },
    ]);
    const decisions = await atOnce(10, () => limiter.consume('a'));
    expect(admitted(decisions)).toBe(2);
    expect(decisions[9]).toMatchObject({
      limit: 2,
      windows: [{ remaining: 0 }, { name: 'minute', remaining: 3 }],
    });
  });

  test('isAllowed does not trim what a larger plan charged', async () => {
    const limiter = make(5, 60);
    expect((await limiter.consume('a', { cost: 5000, limit: 5000 })).allowed).toBe(true);
    expect(await limiter.isAllowed('a')).toEqual({ allowed: false, count: 5000 });
    expect((await limiter.consume('a', { limit: 5000 })).allowed).toBe(false);
  });

  test('a change of plan keeps the history', async () => {
    const limiter = make(2, 60);
    await inTurn(3, () => limiter.consume('a'));
    expect(admitted(await inTurn(4, () => limiter.consume('a', { limit: 5 })))).toBe(3);
  });

  test('peek charges nothing and starts no block', async () => {
    const limiter = make(2, 60, { blockInSeconds: 600 });
    expect(await limiter.peek('a')).toMatchObject({ allowed: true, count: 0, remaining: 2 });
    await limiter.consume('a');
    expect(await limiter.peek('a', { cost: 2 })).toMatchObject({ allowed: false, count: 1, remaining: 1 });
    expect((await limiter.consume('a')).allowed).toBe(true);
  });

  test('refunds never add up to more than was charged', async () => {
    const limiter = make(20, 60);
    const [first] = await atOnce(2, () => limiter.consume('a', { cost: 10 }));
    expect(await atOnce(4, () => limiter.refund(first, 4))).toEqual([4, 4, 2, 0]);
    expect((await limiter.peek('a')).count).toBe(10);
  });

  test('a denial or a peek has nothing to refund', async () => {
    const limiter = make(1, 60);
    const decisions = [await limiter.peek('a'), ...(await inTurn(2, () => limiter.consume('a'))).slice(1)];
    expect(await atOnce(2, (index) => limiter.refund(decisions[index]))).toEqual([0, 0]);
    expect((await limiter.peek('a')).count).toBe(1);
  });

  test("refund rejects a copy, and another limiter's decision", async () => {
    const [limiter, twin] = [make(2, 60), make(2, 60)];
    const decision = await limiter.consume('a');
    for (const wrong of [{ ...decision }, Object.create(decision), await twin.peek('a'), undefined]) {
      await expect(limiter.refund(wrong)).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
    }
    await expect(limiter.refund(Promise.resolve(decision))).rejects.toThrow('await it');
    await expect(limiter.refund({ decisions: [decision] })).rejects.toThrow('one of its `decisions`');
    await expect(limiter.refund(Buffer.from('text'))).rejects.toThrow('must be a string');
    expect((await limiter.peek('a')).count).toBe(1);
  });

  test('block denies an id, and reset forgets the block and the log', async () => {
    const limiter = make(2, 60);
    await limiter.consume('a');
    await limiter.block('a', 600);
    const denial = await limiter.consume('a');
    expect(denial).toMatchObject({ allowed: false, count: 1, remaining: 0 });
    expect(denial.retryAfterMs).toBeGreaterThan(500_000);
    expect((await limiter.consume('b')).allowed).toBe(true);
    await limiter.reset('a');
    expect(verdicts(await inTurn(3, () => limiter.consume('a')))).toEqual([true, true, false]);
  });

  test('wait admits in order of arrival, a window apart', async () => {
    const limiter = make(2, 0.1);
    const [order, start] = [[], Date.now()];
    await atOnce(5, async (index) => {
      await limiter.wait('a', { cost: index === 1 ? 2 : 1 });
      order.push(index);
    });
    expect(order).toEqual([0, 1, 2, 3, 4]);
    expect(Date.now() - start).toBeGreaterThanOrEqual(300);
    expect(limiter.stats()).toMatchObject({ allowed: 5, denied: 0 });
  });

  test('different strings are different ids', async () => {
    const long = 'x'.repeat(100_000);
    const odd = [
      '',
      ' ',
      'a',
      'A',
      'a\0',
      'a\r\n',
      '{a}',
      '{a}b',
      '__proto__',
      'é',
      'e\u0301',
      '😀',
      '\ud83d',
      '\ude00',
      '\ufffd',
    ];
    const lengths = [255, 256, 257, 511, 512, 513, 1016, 1017].map((length) => long.slice(0, length));
    const ids = [
      ...odd,
      ...lengths,
      `${long}a`,
      `${long}b`,
      `a${long}`,
      'é'.repeat(200),
      `${'é'.repeat(199)}è`,
    ];
    const limiter = make(1, 60);
    const round = () => atOnce(ids.length, (index) => limiter.consume(ids[index]));
    expect([admitted(await round()), admitted(await round())]).toEqual([ids.length, 0]);
  });

  test('stats count the answers', async () => {
    const limiter = make(2, 60);
    await limiter.ready();
    await Promise.all([
      limiter.consume('a'),
      limiter.isAllowed('a'),
      limiter.consume('a'),
      limiter.peek('a'),
    ]);
    expect(limiter.stats()).toMatchObject({
      allowed: 2,
      denied: 1,
      degraded: 0,
      storeErrors: 0,
      pending: 0,
      evicted: 0,
    });
  });

  test('close settles what is pending, then refuses calls', async () => {
    const limiter = make(3, 60);
    const pending = atOnce(100, () => limiter.consume('a'));
    const waiting = limiter.wait('a').catch((error) => error.code);
    await limiter[Symbol.asyncDispose]();
    expect(limiter.stats().pending).toBe(0);
    expect([admitted(await pending), await waiting]).toEqual([3, 'CLOSED']);
    for (const call of ['isAllowed', 'consume', 'peek', 'wait', 'reset', 'ready']) {
      await expect(limiter[call]('a')).rejects.toMatchObject({ code: 'CLOSED' });
    }
    await limiter.close();
  });
});
