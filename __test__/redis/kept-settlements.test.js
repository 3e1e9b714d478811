// A settlement that Redis could not take is made later, once.

const RateLimiter = require('sliding-limiter');
const { hasWritten, startLinkedRedis, TRANSPORTS } = require('../support/outages');
const { inProcess } = require('../support/processes');
const { open, PATIENT } = require('../support/stores');
const { startCluster } = require('../support/topologies');
const { atOnce, inTurn, sleep, until } = require('../support/util');

const chargeTens = (limiter, count) => atOnce(count, () => limiter.consume('a', { cost: 10 }));

describe.each(TRANSPORTS)('through %s', (transport) => {
  test.each(['memory', 'allow', 'deny'])("it is kept under '%s'", async (onStoreError) => {
    const { make, link, cut, count } = await startLinkedRedis(transport);
    const limiter = make(100, 600, { onStoreError });
    const [lower, higher, third] = await chargeTens(limiter, 3);
    const receipt = limiter.receipt(third);
    await cut(limiter);
    const settleAll = () =>
      Promise.all([limiter.settle(lower, 3), limiter.settle(higher, 500), limiter.settle(receipt, 40)]);
    expect([await settleAll(), await settleAll()]).toEqual([Array(3).fill(true), Array(3).fill(false)]);
    expect([limiter.stats().unwritten, await count(600)]).toEqual([7 + 490 + 30, 30]);
    link.mend();
    await hasWritten(limiter);
    expect([await count(600), await settleAll(), warnings()]).toEqual([543, Array(3).fill(false), []]);
  });

  test.each([3, 500])('one at %i whose reply is lost is not made twice', async (cost) => {
    const { make, link, count } = await startLinkedRedis(transport);
    const limiter = make(100, 600);
    // They share a millisecond, so a second refund would take the others' units.
    const [first] = await chargeTens(limiter, 3);
    link.dropReplies = true;
    expect(await limiter.settle(first, cost)).toBe(true);
    expect([await count(600), limiter.stats().unwritten]).toEqual([20 + cost, Math.abs(cost - 10)]);
    link.mend();
    await hasWritten(limiter);
    expect(await count(600)).toBe(20 + cost);
  });
});

describe('on our connection', () => {
  let [server, make, link, cut, count] = [];
  beforeEach(async () => {
    ({ server, make, link, cut, count } = await startLinkedRedis());
  });
  const isBack = (limiter) => until(() => limiter.peek('a').then(Boolean, () => false));

  test.each([
    ['never sent', (limiter) => cut(limiter), true],
    ['made, with its reply lost', () => Object.assign(link, { dropReplies: true }), false],
  ])("under 'throw' one that was %s rejects, and can be tried again", async (_, fail, isNew) => {
    const limiter = make(100, 600, { onStoreError: 'throw' });
    const [first, second] = await chargeTens(limiter, 2);
    const handles = [first, limiter.receipt(second)];
    const settleBoth = () =>
      Promise.all(handles.map((handle) => limiter.settle(handle, 30).catch(({ code }) => code)));
    await fail(limiter);
    expect(await settleBoth()).toEqual(Array(2).fill('STORE_UNAVAILABLE'));
    link.mend();
    await isBack(limiter);
    expect([await settleBoth(), await count(600)]).toEqual([[isNew, isNew], 60]);
  });

  test('a kept excess counts in the fallback meanwhile', async () => {
    const limiter = make(100, 600);
    const decision = await limiter.consume('a', { cost: 50 });
    await cut(limiter);
    await limiter.settle(decision, 100);
    expect(await limiter.consume('a')).toMatchObject({ allowed: false, count: 100, degraded: true });
  });

  test('it is made once a full Redis has room, with no further call', async () => {
    const limiter = make(100, 600);
    const decision = await limiter.consume('a');
    await server.client.config('SET', 'maxmemory', 1);
    expect(await limiter.settle(decision, 70)).toBe(true);
    await server.client.config('SET', 'maxmemory', 0);
    await hasWritten(limiter);
    expect(await count(600)).toBe(70);
  });

  test('one that Redis answers leaves no key behind', async () => {
    const limiter = make(1000, 86_400);
    const decisions = await chargeTens(limiter, 20);
    await Promise.all(decisions.map((decision, index) => limiter.settle(decision, index)));
    await until(async () => (await server.client.dbsize()) === 1, 5000);
    await limiter.settle(await limiter.consume('a'), 10);
    await limiter.close();
    await until(async () => (await server.client.dbsize()) === 1, 900);
    expect(await count(86_400)).toBe(200);
  });

  test('another process charges the excess of a degraded decision, once', async () => {
    const limiter = make(100, 600);
    await cut(limiter);
    const receipt = limiter.receipt(await limiter.consume('a', { cost: 10 }));
    const settleTwice = async (Limiter, [redis, text]) => {
      const worker = new Limiter(100, 600, { redis, name: 'it', timeoutMs: 20_000 });
      return [await worker.settle(text, 25), await worker.settle(text, 25)];
    };
    const { result } = await inProcess(settleTwice, [server.url, receipt]);
    expect([result, await count(600)]).toEqual([[true, false], 15]);
  });

  test('prefetched units that an outage kept from going back do so after it', async () => {
    const [limiter, calls] = [make(100_000, 600, { prefetchMs: 60_000 }), 200];
    await inTurn(calls, () => limiter.consume('a'));
    // No lot is on its way.
    await until(async () => (await count(600)) === (await sleep(200).then(() => count(600))));
    await cut(limiter);
    await limiter.peek('a');
    await until(() => limiter.stats().unwritten > 0);
    link.mend();
    await hasWritten(limiter);
    expect(await count(600)).toBe(calls);
  });

  describe('what must be dropped gets a warning and a count', () => {
    const dropped = (units, cause) => [
      { code: 'DROPPED', message: expect.stringMatching(`dropped ${units} units .* 'it', since .*${cause}`) },
    ];

    async function keepExcessOf(units, options) {
      const limiter = make(100, 600, options);
      const decision = await limiter.consume('a');
      await cut(limiter);
      await limiter.settle(decision, 1 + units);
      return limiter;
    }

    test('at close', async () => {
      const limiter = await keepExcessOf(42);
      await limiter.close();
      expect(warnings()).toEqual(dropped(42, 'closed'));
      expect(limiter.stats()).toMatchObject({ unwritten: 0, dropped: 42 });
    });

    test('but close writes it if Redis has only just come back', async () => {
      const limiter = await keepExcessOf(42);
      link.mend();
      await limiter.close();
      expect([await count(600), warnings()]).toEqual([43, []]);
    });

    test('and leaves it to another limiter that has kept something', async () => {
      const staying = make(100, 600);
      const decision = await staying.consume('a');
      const leaving = await keepExcessOf(42);
      await staying.settle(decision, 2);
      await leaving.settle(await leaving.consume('b'), 1);
      await leaving.close();
      link.mend();
      await hasWritten(staying);
      expect([await count(600), warnings()]).toEqual([45, []]);
    });

    test('and tries for a limiter that was not the last to keep something', async () => {
      const [first, last] = [make(100, 600), make(100, 600)];
      const decisions = [await first.consume('a'), await last.consume('a')];
      await server.client.config('SET', 'maxmemory', 1);
      await first.settle(decisions[0], 10);
      await last.settle(decisions[1], 20);
      await server.client.config('SET', 'maxmemory', 0);
      await first.close();
      expect(await count(600)).toBe(30);
    });

    test('once its receipt would have expired', async () => {
      let now = Date.now();
      const limiter = await keepExcessOf(42, { clock: () => now });
      now += 3_600_000;
      link.mend();
      await until(() => limiter.stats().dropped === 42);
      expect([await count(600), warnings()]).toEqual([1, dropped(42, 'receipt')]);
    });

    test('past 100,000 writes, the oldest first', async () => {
      const limiter = make(100, 86_400);
      await cut(limiter);
      await atOnce(100_001, (id) => limiter.consume(id, { cost: 2 }));
      expect(warnings()).toEqual(dropped(2000, '100000 writes'));
      expect(limiter.stats()).toMatchObject({ unwritten: 198_002, dropped: 2000 });
      link.mend();
      await hasWritten(limiter);
      expect([await server.client.exists('sl:v1:it:86400000:999'), await count(86_400, '1000')]).toEqual([
        0, 2,
      ]);
    });

    test('when a process ends by itself, after a last try', async () => {
      const keepAndEnd = async (Limiter, { redis, recovers }) => {
        const admin = new (require('ioredis'))(redis);
        const limiter = new Limiter(100, 600, { redis, name: 'it', timeoutMs: 20_000 });
        const decision = await limiter.consume('a');
        await admin.config('SET', 'maxmemory', 1);
        await limiter.settle(decision, 43);
        if (recovers) await admin.config('SET', 'maxmemory', 0);
        return admin.quit();
      };
      const { stderr } = await inProcess(keepAndEnd, { redis: server.url, recovers: true });
      expect([await count(600), stderr]).toEqual([43, expect.not.stringContaining('DROPPED')]);
      const lost = await inProcess(keepAndEnd, { redis: server.url, recovers: false });
      expect(lost.stderr).toMatch(/dropped 42 units .* the process is ending/);
    });
  });
});

test('on a cluster, a frozen shard gets its settlements and admissions once', async () => {
  const cluster = await startCluster({ nodeTimeoutMs: 60_000 });
  const limiter = open(1000, 86_400, { redis: cluster.redis, timeoutMs: 1000 }).on('degraded', () => {});
  await limiter.ready();
  const decisions = await atOnce(30, (id) => limiter.consume(id, { cost: 10 }));
  await cluster.primaries[0].freeze();
  await Promise.all(decisions.map((decision, id) => limiter.settle(decision, id)));
  const group = (id) => RateLimiter.consumeAll([id, `other ${id}`].map((one) => ({ limiter, id: one })));
  expect((await atOnce(30, group)).filter(({ degraded }) => degraded).length).toBeGreaterThan(0);
  await cluster.primaries[0].thaw();
  await hasWritten(limiter);
  const witness = open(1000, 86_400, { redis: cluster.redis, onStoreError: 'throw', ...PATIENT });
  const counts = await atOnce(30, async (id) => (await witness.peek(id)).count);
  expect(counts).toEqual(decisions.map((_, id) => id + 1));
});
