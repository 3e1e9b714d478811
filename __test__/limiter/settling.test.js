const { inProcess } = require('../support/processes');
const { startRedis } = require('../support/redis');
const { onEveryClock, open, PATIENT, strictRedis } = require('../support/stores');
const { startCluster } = require('../support/topologies');
const { atOnce, inTurn } = require('../support/util');

const countOf = async (limiter, id = 'a') => (await limiter.peek(id)).count;

onEveryClock((make, clock) => {
  describe.each([
    ['a decision', (_, decision) => decision],
    ['a receipt', (limiter, decision) => limiter.receipt(decision)],
  ])('settling %s', (_, handle) => {
    const charge = async (limiter, cost, id = 'a') => handle(limiter, await limiter.consume(id, { cost }));

    test.each([0, 30, 100, '140'])(
      "at %p happens once, and takes no other call's units",
      async (actualCost) => {
        const limiter = make(1000, 60);
        const [first] = await atOnce(2, () => charge(limiter, 100));
        expect(await atOnce(3, () => limiter.settle(first, actualCost))).toEqual([true, false, false]);
        expect(await limiter.settle(first, 0)).toBe(false);
        expect(await countOf(limiter)).toBe(100 + Number(actualCost));
      },
    );

    test('charges an excess now, past the limit and during a block, and the id waits it off', async () => {
      const limiter = make(100, 60);
      const first = await charge(limiter, 10);
      clock.set(30);
      await limiter.block('a', 1);
      await limiter.settle(first, 260);
      expect(await limiter.consume('a')).toMatchObject({
        allowed: false,
        count: 260,
        remaining: 0,
        retryAfterMs: 60_000,
      });
    });

    test('an estimate of 0, or one whose hit has expired, still pays its excess', async () => {
      const limiter = make(100, 60);
      const [free, old] = [await charge(limiter, 0), await charge(limiter, 10)];
      clock.set(100);
      expect([await limiter.settle(free, 5), await limiter.settle(old, 12), await countOf(limiter)]).toEqual([
        true,
        true,
        7,
      ]);
    });

    test('overdrafts stop at 2 × 10^12', async () => {
      const limiter = make(1e12, 600);
      const charges = await atOnce(300, () => charge(limiter, 1));
      await inTurn(300, (index) => {
        clock.now++;
        return limiter.settle(charges[index], 1e12);
      });
      expect(await limiter.peek('a')).toMatchObject({ allowed: false, count: 2e12 });
    });

    test.each(['a.b.c', 'é "\\ %', '\ud800', '{a}', 'a}b', 'x'.repeat(1000), ''])(
      'works for the id of row %#',
      async (id) => {
        const limiter = make(100, 60);
        await limiter.settle(await charge(limiter, 10, id), 3);
        expect(await countOf(limiter, id)).toBe(3);
      },
    );
  });

  test('a full batch of receipts for different ids settles once each', async () => {
    const limiter = make(100, 60);
    const receipts = await atOnce(600, async (id) =>
      limiter.receipt(await limiter.consume(id, { cost: 10 })),
    );
    const settleAll = async () => new Set(await Promise.all(receipts.map((it) => limiter.settle(it, 15))));
    expect([await settleAll(), await settleAll()]).toEqual([new Set([true]), new Set([false])]);
    expect(new Set(await atOnce(600, (id) => countOf(limiter, id)))).toEqual(new Set([15]));
  });

  test('once there is a receipt or a settlement, refund takes nothing', async () => {
    const limiter = make(100, 60);
    const [first, second] = await atOnce(2, () => limiter.consume('a', { cost: 10 }));
    await limiter.refund(first, 4);
    const receipt = limiter.receipt(first);
    expect([receipt, receipt.length < 100]).toEqual([limiter.receipt(first), true]);
    await limiter.settle(second, 9);
    expect([await limiter.refund(first), await limiter.refund(second)]).toEqual([0, 0]);
    expect([
      await limiter.settle(first, 2),
      await limiter.settle(receipt, 0),
      await limiter.settle(limiter.receipt(second), 0),
    ]).toEqual([true, false, false]);
    expect(await countOf(limiter)).toBe(11);
  });

  test.each([
    [60, 3600],
    [86_400, 86_400],
  ])('a receipt of a window of %i s is good for %i s', async (seconds, life) => {
    const limiter = make(100, seconds);
    const [first, second] = await atOnce(2, async () => limiter.receipt(await limiter.consume('a')));
    clock.set(life - 0.001);
    expect(await limiter.settle(first, 1)).toBe(true);
    clock.set(life);
    await expect(limiter.settle(second, 50)).rejects.toThrow(
      `the receipt has expired; it is good for ${life} s`,
    );
    expect(await countOf(limiter)).toBe(0);
  });

  test('what is damaged, foreign or no charge gets its own error and changes nothing', async () => {
    const [limiter, other] = [make(100, 60), make(100, 60, { name: 'other' })];
    const decision = await limiter.consume('a', { cost: 10 });
    const receipt = limiter.receipt(decision);
    const flipped = Array.from(
      receipt,
      (letter, at) => receipt.slice(0, at) + (letter === 'x' ? 'y' : 'x') + receipt.slice(at + 1),
    );
    for (const text of [...flipped, '', receipt.slice(0, -1), `${receipt}\n`])
      await expect(limiter.settle(text, 50)).rejects.toThrow('the receipt is damaged');
    await expect(other.settle(receipt, 50)).rejects.toThrow("the receipt is another limiter's");
    await expect(other.settle(decision, 50)).rejects.toThrow("not a copy or another's");
    await expect(limiter.settle(receipt, 1.5)).rejects.toThrow('actualCost must be a whole number');
    for (const none of [await limiter.consume('a', { cost: 91 }), await limiter.peek('a')]) {
      expect(() => limiter.receipt(none)).toThrow('decision charged nothing');
      await expect(limiter.settle(none, 50)).rejects.toThrow('decision charged nothing');
    }
    expect([await countOf(limiter), await countOf(other), await limiter.settle(receipt, 10)]).toEqual([
      10,
      0,
      true,
    ]);
  });
});

test.each([
  ['one server', async () => (await startRedis()).url],
  ['a cluster', async () => (await startCluster()).redis],
])('of four processes that settle each receipt at once on %s, one succeeds', async (_, start) => {
  const options = strictRedis(await start());
  const limiter = open(1000, 600, options);
  const ids = ['a', 'b', 'a}b', '{c}'];
  const receipts = await atOnce(40, async (index) =>
    limiter.receipt(await limiter.consume(ids[index % 4], { cost: 10 })),
  );
  const settleAll = async (Limiter, { options, receipts }) => {
    const [limiter, barrier] = [new Limiter(1000, 600, options), new Limiter(4, 600, options)];
    await barrier.consume('ready');
    while ((await barrier.peek('ready')).count < 4);
    return Promise.all(receipts.map((receipt, index) => limiter.settle(receipt, index % 2 ? 3 : 25)));
  };
  const runs = await atOnce(4, () => inProcess(settleAll, { options, receipts }));
  expect(receipts.map((_, index) => runs.filter(({ result }) => result[index]).length)).toEqual(
    Array(40).fill(1),
  );
  expect(await Promise.all(ids.map((id) => countOf(limiter, id)))).toEqual([250, 30, 250, 30]);
});

describe('on a Redis that fails', () => {
  let server;
  beforeEach(async () => {
    server = await startRedis();
  });
  const make = (options) => open(100, 600, { redis: server.url, ...PATIENT, ...options });

  test.each([
    ['memory', 33],
    ['allow', 0],
  ])("what '%s' admitted is settled in this process's fallback", async (onStoreError, count) => {
    await server.kill();
    const limiter = make({ onStoreError });
    const [first, second] = await atOnce(2, () => limiter.consume('a', { cost: 10 }));
    const receipt = limiter.receipt(second);
    expect([
      await limiter.settle(first, 3),
      await limiter.settle(receipt, 30),
      await limiter.settle(receipt, 30),
    ]).toEqual([true, true, false]);
    expect(await countOf(limiter)).toBe(count);
  });

  test("a receipt's marker expires with it, and the zset layout has none", async () => {
    const limiter = make();
    await limiter.settle(limiter.receipt(await limiter.consume('a')), 0);
    const keys = await server.client.keys('*');
    expect(keys).toEqual([
      expect.stringMatching(/^sl:v1:100\/600000:600000![\w-]+\{sl:v1:100\/600000:600000:a\}$/),
    ]);
    expect(await server.client.ttl(keys[0])).toBeGreaterThan(3500);
    const zset = make({ layout: 'zset' });
    await expect(zset.settle(await zset.consume('a'), 0)).rejects.toMatchObject({ code: 'UNSUPPORTED' });
  });
});
