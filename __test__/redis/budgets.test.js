// A limiter with a window of a day or more, in an outage and after it.

const { node } = require('../../dist/platform/node');
const { hasWritten, startLinkedRedis, TRANSPORTS } = require('../support/outages');
const { inProcess, start } = require('../support/processes');
const { startRedis, stoppedRedis } = require('../support/redis');
const { open, PATIENT } = require('../support/stores');
const { admitted, atOnce, inTurn, seeded, until } = require('../support/util');

const [HOUR, DAY] = [3600, 86_400];
const flood = async (limiter, id = 'a') => admitted(await inTurn(120, () => limiter.consume(id)));

test('three processes admit 30 of a month in an outage, and the limit in all', async () => {
  const server = await startRedis();
  const options = { redis: server.url, denyCacheMs: 0, ...PATIENT };
  await open(100, 30 * DAY, options).consume('a', { cost: 42 });
  const code = `
    const limiter = new (require('sliding-limiter'))(100, ${30 * DAY}, ${JSON.stringify(options)});
    require('node:readline').createInterface(process.stdin).on('line', async (line) => {
      const [step, calls] = line.split(' ');
      while (step === 'after' && limiter.stats().unwritten > 0) await new Promise((go) => setTimeout(go, 10));
      let allowed = 0;
      for (let call = 0; call < calls; call++) allowed += (await limiter.consume('a')).allowed;
      console.log(step, allowed);
    });`;
  const workers = [1, 2, 3].map(() => start(process.execPath, ['-e', code]));
  async function allAdmit(step, calls) {
    for (const { child } of workers) child.stdin.write(`${step} ${calls}\n`);
    const said = await Promise.all(workers.map(({ says }) => says(new RegExp(`${step} (\\d+)\n`))));
    return said.reduce((sum, [, allowed]) => sum + Number(allowed), 0);
  }
  expect(await allAdmit('before', 1)).toBe(3);
  await server.client.save();
  await server.kill();
  expect(await allAdmit('during', 120)).toBe(30);
  await server.start();
  await allAdmit('after', 0);
  expect(await allAdmit('later', 120)).toBe(25);
});

describe.each(TRANSPORTS)('through %s', (transport) => {
  test.each([
    ['memory', 10],
    ['allow', 120],
  ])("what '%s' admitted is written once, even past the limit", async (onStoreError, more) => {
    const { make, link, cut, count } = await startLinkedRedis(transport);
    const limiter = make(100, DAY, { onStoreError });
    await limiter.consume('a', { cost: 45 });
    await cut(limiter);
    expect([await flood(limiter), limiter.stats().unwritten]).toEqual([more, more]);
    // The first write gets through, and its reply does not.
    link.dropsAtNextMarker = true;
    link.mend();
    await until(async () => (await count(DAY)) > 45);
    await until(() => limiter.peek('b').then(({ degraded }) => degraded));
    expect(limiter.stats().unwritten).toBe(more);
    link.mend();
    await hasWritten(limiter);
    expect(await count(DAY)).toBe(45 + more);
  });
});

describe('on our connection', () => {
  let [server, make, link, cut, count] = [];
  beforeEach(async () => {
    ({ server, make, link, cut, count } = await startLinkedRedis());
  });
  async function mend(limiter) {
    link.mend();
    await until(async () => !(await limiter.peek('nobody')).degraded);
    await hasWritten(limiter);
  }

  describe('the fallback', () => {
    test('starts every id from its last count, in each window', async () => {
      const windows = [HOUR, DAY].map((windowInSeconds) => ({ limit: 100, windowInSeconds }));
      const limiter = open(windows, { redis: link.url, ...PATIENT }).on('degraded', () => {});
      await atOnce(80_000, (id) => limiter.consume(id, { cost: 1 + (id % 7) }));
      await cut(limiter);
      const counts = async (id) => (await limiter.peek(id)).windows.map((window) => window.count);
      expect([await counts(3), await counts(79_999), await counts('new')]).toEqual([
        [4, 4],
        [4, 4],
        [0, 0],
      ]);
    });

    test.each([
      [100, 0, {}, 10],
      [101, 0, {}, 11],
      [3, 0, {}, 1],
      [100, 97, {}, 3],
      [100, 0, { outageShare: 0.25 }, 25],
      [100, 45, { outageShare: 1 }, 55],
      [100, 0, { algorithm: 'counter' }, 10],
    ])('of %i with %i spent and %j admits %i', async (limit, cost, options, more) => {
      const limiter = make(limit, DAY, options);
      await limiter.consume('a', { cost });
      await cut(limiter);
      expect(await flood(limiter)).toBe(more);
      expect(await limiter.consume('a')).toMatchObject({ count: cost + more, remaining: 0, degraded: true });
    });

    test('admits a tenth each hour, until the limit', async () => {
      let now = Date.now();
      const limiter = make(100, DAY, { clock: () => now, blockInSeconds: 1 });
      await limiter.consume('a', { cost: 75 });
      await cut(limiter);
      expect(await limiter.consume('a')).toMatchObject({ count: 76, remaining: 9 });
      expect(await flood(limiter)).toBe(9);
      now += 1000 * HOUR - 1;
      expect(await limiter.consume('a')).toMatchObject({ allowed: false, retryAfterMs: 1 });
      const nextHour = (index) => {
        now += index === 0 ? 1 : 1000 * HOUR;
        return flood(limiter);
      };
      expect(await inTurn(3, nextHour)).toEqual([10, 5, 0]);
    });

    test("admits one call that costs more than the tenth, and goes by a call's own limit", async () => {
      const limiter = make(100, DAY);
      await cut(limiter);
      const costs = [101, 60, 1];
      const decisions = await inTurn(3, (index) => limiter.consume('a', { cost: costs[index] }));
      expect(decisions.map(({ allowed }) => allowed)).toEqual([false, true, false]);
      expect(admitted(await atOnce(99, () => limiter.consume('b', { limit: 500 })))).toBe(50);
    });

    test('counts settlements and refunds against the tenth', async () => {
      const limiter = make(100, DAY);
      await cut(limiter);
      const [first, second] = await atOnce(2, () => limiter.consume('a', { cost: 5 }));
      expect([await limiter.refund(first), await limiter.settle(second, 7)]).toEqual([5, true]);
      expect(await flood(limiter)).toBe(3);
    });

    test('counts nothing twice in a second outage, and gives no second tenth', async () => {
      const limiter = make(100, DAY);
      await cut(limiter);
      await limiter.consume('a', { cost: 6 });
      await mend(limiter);
      await limiter.consume('a');
      await cut(limiter);
      expect([(await limiter.peek('a')).count, await flood(limiter)]).toEqual([7, 4]);
    });

    test('starts from what prefetching charged', async () => {
      const limiter = make(100_000, DAY, { prefetchMs: 5000 });
      await inTurn(500, () => limiter.consume('a'));
      await cut(limiter);
      expect((await limiter.peek('a')).count).toBeGreaterThanOrEqual(500);
    });
  });

  describe('what it admitted', () => {
    test('is written before Redis decides for the id again', async () => {
      const limiter = make(100, DAY);
      await server.client.config('SET', 'maxmemory', 1);
      expect(await flood(limiter)).toBe(10);
      await server.client.config('SET', 'maxmemory', 0);
      expect(admitted(await atOnce(120, () => limiter.consume('a')))).toBe(90);
    });

    test.each([
      ['a call', (limiter) => limiter.consume('a')],
      [
        'a group',
        (limiter) =>
          limiter.constructor.consumeAll([{ limiter, id: 'a' }]).then(({ decisions }) => decisions[0]),
      ],
    ])('goes ahead of %s with its settlement, and is not counted twice afterwards', async (_, call) => {
      const limiter = make(1000, DAY);
      await server.client.config('SET', 'maxmemory', 1);
      await limiter.settle(limiter.receipt(await limiter.consume('a', { cost: 10 })), 500);
      await server.client.config('SET', 'maxmemory', 0);
      expect(await call(limiter)).toMatchObject({ count: 501, degraded: false });
      await cut(limiter);
      expect(await limiter.peek('a')).toMatchObject({ count: 501, degraded: true });
    });

    test('stays a few writes while Redis refuses them', async () => {
      const limiter = make(1e6, DAY);
      await server.client.config('SET', 'maxmemory', 1);
      await atOnce(4, () => inTurn(200, () => limiter.consume('a')));
      await server.client.config('SET', 'maxmemory', 0);
      await hasWritten(limiter);
      expect(await count(DAY)).toBe(800);
      expect(await server.client.dbsize()).toBeLessThan(8);
    });

    test('is written at its own time, and only if it still counts', async () => {
      let now = Date.now();
      const limiter = make(100, DAY, { clock: () => now });
      await cut(limiter);
      await limiter.consume('a', { cost: 5 });
      now += 20_000 * HOUR;
      await limiter.isAllowed('a');
      now += 5000 * HOUR;
      await mend(limiter);
      const { count: units, resetMs } = await limiter.peek('a');
      expect([units, Math.round(resetMs / 1000 / HOUR), warnings()]).toEqual([1, 19, []]);
    });

    test('is written under a block, and forgotten by a reset', async () => {
      const limiter = make(100, DAY);
      await open(100, DAY, { redis: server.url, name: 'it', ...PATIENT }).block('a', 60);
      await cut(limiter);
      const [, late] = await atOnce(2, (index) => limiter.consume(index ? 'b' : 'a', { cost: 4 }));
      await mend(limiter);
      await limiter.reset('b');
      await limiter.settle(late, 1);
      expect([await count(DAY), await count(DAY, 'b')]).toEqual([4, 0]);
    });

    test('is written to the zset layout too', async () => {
      const zset = { layout: 'zset', name: undefined };
      const limiter = make(100, DAY, zset);
      await cut(limiter);
      const [first, second] = await inTurn(4, () => limiter.consume('a'));
      await limiter.refund(first);
      await mend(limiter);
      await limiter.refund(second);
      expect([await count(DAY, 'a', zset), await server.client.ttl('rate_limit:a')]).toEqual([
        2,
        expect.closeTo(DAY, -2),
      ]);
    });

    test.each([
      ['before', 3],
      ['before', 30],
      ['after', 3],
      ['after', 30],
    ])('is settled by another process %s this one has written it, at %i', async (order, cost) => {
      const limiter = make(1000, DAY);
      await cut(limiter);
      const [, second] = await inTurn(2, () => limiter.consume('a', { cost: 10 }));
      const receipt = limiter.receipt(second);
      await limiter.consume('a');
      if (order === 'after') await mend(limiter);
      const settle = (Limiter, [redis, text, actual]) =>
        new Limiter(1000, 86_400, { redis, name: 'it', timeoutMs: 20_000 }).settle(text, actual);
      expect((await inProcess(settle, [server.url, receipt, cost])).result).toBe(true);
      await mend(limiter);
      expect([await limiter.settle(receipt, 500), await count(DAY)]).toEqual([false, 11 + cost]);
    });

    test.each([
      ['memory', 'log'],
      ['memory', 'counter'],
      ['allow', 'log'],
    ])("adds up under '%s' on the %s, whenever it is corrected", async (onStoreError, algorithm) => {
      const { below, pick } = seeded(7);
      const limiter = make(1e6, DAY, { onStoreError, algorithm });
      const [due, charges] = [{ a: 0, b: 0 }, []];
      for (let step = 0; step < 400; step++) {
        if (step % 80 === 20) await cut(limiter);
        if (step % 80 === 60) await mend(limiter);
        if (below(2) === 0 || charges.length === 0) {
          const [id, cost] = [pick(['a', 'b']), below(50)];
          charges.push({ id, cost, decision: await limiter.consume(id, { cost }) });
          due[id] += cost;
          continue;
        }
        const [{ id, cost, decision }] = charges.splice(below(charges.length), 1);
        const actual = below(100);
        expect(await limiter.settle(below(2) ? decision : limiter.receipt(decision), actual)).toBe(true);
        due[id] += actual - cost;
      }
      await mend(limiter);
      expect({ a: await count(DAY), b: await count(DAY, 'b') }).toEqual(due);
    });
  });
});

test('where no Redis was configured and none has answered, the whole limit applies', async () => {
  const server = await stoppedRedis();
  jest.replaceProperty(process.env, 'REDIS_URL', '');
  // The default address is not ours to call.
  const destinationOf = node.nativeDestination;
  jest.spyOn(node, 'nativeDestination').mockImplementation((option) => ({
    ...destinationOf(option),
    open: destinationOf(server.url).open,
  }));
  const [unwritten, limiter] = ['first', 'second'].map((name) => open(100, DAY, { name, ...PATIENT }));
  expect([await flood(unwritten), await flood(limiter)]).toEqual([100, 100]);
  await unwritten.close();
  expect(warnings().map(({ code }) => code)).toEqual(['DEGRADED', 'DEGRADED']);
  await server.start();
  await until(async () => (await limiter.peek('a')).degraded === false);
  expect((await limiter.peek('a')).count).toBe(100);
  await server.kill();
  expect(await flood(limiter, 'b')).toBe(10);
});
