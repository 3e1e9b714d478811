const { startRedis } = require('../support/redis');
const { open, PATIENT } = require('../support/stores');
const { admitted, atOnce, inTurn } = require('../support/util');

let server;
beforeAll(async () => {
  server = await startRedis();
});
beforeEach(() => server.client.flushall());
const make = (limit) =>
  open(limit, 60, { redis: server.url, layout: 'zset', onStoreError: 'throw', ...PATIENT });

/** The usual hand-made limiter: a sorted set per id, with each hit's time as its score and member. */
let lastTime = 0;
async function sortedSetCount(id) {
  lastTime = Math.max(lastTime + 1, Date.now());
  const key = `rate_limit:${id}`;
  const steps = [
    ['zremrangebyscore', key, 0, lastTime - 60_000],
    ['zadd', key, lastTime, lastTime],
    ['expire', key, 61],
    ['zcard', key],
  ];
  return (await server.client.multi(steps).exec())[3][1];
}

test.each(['a', '{a} é\n', 'x'.repeat(20_000)])(
  'shares one count with a sorted-set limiter, row %#',
  async (id) => {
    const limiter = make(5);
    const counts = await inTurn(8, async (turn) =>
      turn % 2 ? sortedSetCount(id) : (await limiter.isAllowed(id)).count,
    );
    expect(counts).toEqual([1, 2, 3, 4, 5, 6, 7, 8]);
    expect(await limiter.consume(id)).toMatchObject({ allowed: false, count: 8 });
  },
);

test('hits of one millisecond never merge, and a flood cannot grow the set', async () => {
  const limiter = make(5);
  expect(admitted(await atOnce(3000, () => limiter.isAllowed('a')))).toBe(5);
  expect(await server.client.zcard('rate_limit:a')).toBe(1005);
  expect(await server.client.pttl('rate_limit:a')).toBeGreaterThan(30_000);
});

test("a refund takes its own hit and not the other code's, and reset takes all", async () => {
  const limiter = make(5);
  const decision = await limiter.consume('a');
  await sortedSetCount('a');
  expect(await limiter.refund(decision)).toBe(1);
  expect(await server.client.zrange('rate_limit:a', 0, -1)).toEqual([`${lastTime}`]);
  await limiter.reset('a');
  expect(await server.client.dbsize()).toBe(0);
});

test('ids that UTF-8 cannot tell apart stay apart', async () => {
  const limiter = make(1);
  expect(admitted(await atOnce(3, (index) => limiter.consume(['\ud800', '\udc00', '\ufffd'][index])))).toBe(
    3,
  );
});

test('refuses costs and blocks, and writes nothing', async () => {
  const limiter = make(5);
  await expect(limiter.consume('a', { cost: 2 })).rejects.toMatchObject({ code: 'UNSUPPORTED' });
  await expect(limiter.block('a', 5)).rejects.toThrow("cannot do block; use layout 'compact'");
  expect(await server.client.dbsize()).toBe(0);
});
