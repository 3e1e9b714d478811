// Lists in the steady state, whose blocks the guard seals and drops without the general code.

const assert = require('node:assert');
const { Model } = require('../support/model');
const { open, strictRedis, TestClock, useClockedRedis } = require('../support/stores');
const { atOnce, inTurn, seeded } = require('../support/util');

const SEALED_OFFSET = 13;
const clock = new TestClock();
const redis = useClockedRedis(clock);

function openBesideModel(windows) {
  const named = windows.map(({ ms, limit }, at) => ({ limit, windowInSeconds: ms / 1000, name: `w${at}` }));
  const limiter = open(named, { ...strictRedis(redis.url), denyCacheMs: 0 });
  const [model, limits] = [new Model(windows, {}), windows.map(({ limit }) => limit)];
  async function consume(cost = 1) {
    const { decision: expected, hit } = model.decide('consume', clock.now, cost, limits);
    const decision = await limiter.consume('a', { cost });
    assert.deepStrictEqual(decision, expected);
    return { decision, hit };
  }
  return { limiter, model, consume };
}

/** How many blocks the list has, and how many its tail says it has. */
async function blockCounts() {
  const blocks = await redis.client.lrangeBuffer(await redis.client.randomkey(), 0, -1);
  return [blocks.length, blocks.at(-1).readUInt32LE(SEALED_OFFSET) + 1];
}

test.each([
  ['under its limit', [{ ms: 1000, limit: 1e6 }], [1], 0],
  ['at its limit', [{ ms: 1000, limit: 400 }], [1], 0],
  ['with costs of several widths', [{ ms: 1000, limit: 1e9 }], [1, 1, 1, 40, 70_000], 0],
  ['with refunds', [{ ms: 1000, limit: 450 }], [1, 1, 2], 30],
  [
    'with a short window too',
    [
      { ms: 20, limit: 12 },
      { ms: 1000, limit: 1e6 },
    ],
    [1],
    5,
  ],
])(
  'a list %s stays exact, and keeps no block that it has dropped',
  async (_, windows, costs, refundPercent) => {
    const { limiter, model, consume } = openBesideModel(windows);
    const [{ below, pick }, charges] = [seeded(1), []];
    for (let step = 1; step <= 2400; step++) {
      clock.now += pick([0, 1, 1, 2, 3]) + (step % 800 === 700 ? 120 : 0);
      charges.push(...(await atOnce(pick([1, 1, 1, 3]), () => consume(pick(costs)))));
      if (below(100) < refundPercent) {
        const { decision, hit } = charges.at(-1 - below(Math.min(charges.length, pick([1, 900]))));
        assert.strictEqual(await limiter.refund(decision), model.refund(clock.now, hit, 1e12));
      }
      if (step > 800 && step % 20 === 0) {
        const [listed, counted] = await blockCounts();
        expect(listed).toBe(counted);
      }
    }
  },
);

test('a call in the steady state reads two blocks, and a third once for each block that expires', async () => {
  const { consume } = openBesideModel([{ ms: 1000, limit: 1e6 }]);
  const steadily = (count) => inTurn(count, () => ++clock.now && consume());
  await steadily(1300);
  await redis.client.config('RESETSTAT');
  await steadily(320);
  const callsOf = async (command) => (await redis.server.commandStats(command)).calls;
  expect(await Promise.all(['lindex', 'rpush', 'ltrim'].map(callsOf))).toEqual([650, 10, 10]);
});

test('a block whose first hit was refunded does not pass that time off as the oldest', async () => {
  const { limiter, model, consume } = openBesideModel([{ ms: 60_000, limit: 300 }]);
  const steadily = (count) => inTurn(count, () => ++clock.now && consume());
  // The first block has 160 entries.
  const { decision, hit } = (await steadily(161)).at(-1);
  expect(await limiter.refund(decision)).toBe(model.refund(clock.now, hit, 1));
  clock.now += 20_000;
  await steadily(100);
  clock.now = hit.at + 59_999;
  expect((await consume()).decision.resetMs).toBe(20_002);
});

test('a refused LTRIM is reported, since the list would grow unseen', async () => {
  const { limiter, consume } = openBesideModel([{ ms: 1000, limit: 1e6 }]);
  await inTurn(1300, () => ++clock.now && consume());
  await redis.client.acl('SETUSER', 'default', '-ltrim');
  const outcomes = await inTurn(32, () => ++clock.now && limiter.consume('a').catch(({ code }) => code));
  await redis.client.acl('SETUSER', 'default', '+ltrim');
  expect(outcomes).toContain('STORE_REFUSED');
});

test.each([
  ['a time of 10 bytes', 53, 10],
  ['units of 9 bytes', 54, 9],
  ['sealed blocks in a string', SEALED_OFFSET, 1],
])('a log that claims %s is refused, and left to expire', async (_, offset, byte) => {
  const { limiter, consume } = openBesideModel([{ ms: 10_000, limit: 100 }]);
  await inTurn(3, (at) => clock.set(4 * at) ?? consume());
  const key = await redis.client.randomkey();
  await redis.client.setrange(key, offset, Buffer.of(byte));
  const damaged = await redis.client.getBuffer(key);
  clock.set(11);
  await expect(limiter.consume('a')).rejects.toThrow('damaged');
  expect(await redis.client.getBuffer(key)).toEqual(damaged);
});

test('new ids, lists and foreign keys in one batch are told apart', async () => {
  const options = { ...strictRedis(redis.url), name: 'n' };
  const limiter = open(1000, 60, options);
  const keyOf = (id) => `${options.prefix}v1:n:60000:${id}`;
  await inTurn(200, () => ++clock.now && atOnce(2, (at) => limiter.consume(`list${at}`)));
  await redis.client.hset(keyOf('hash'), 'field', 'value');
  clock.now++;
  const ids = ['new0', 'list0', 'new1', 'new2', 'hash', 'list1', 'new3'];
  const outcomes = await Promise.all(
    ids.map((id) =>
      limiter.consume(id).then(
        ({ count }) => count,
        ({ code }) => code,
      ),
    ),
  );
  expect(outcomes).toEqual([1, 201, 1, 1, 'WRONG_TYPE', 201, 1]);
  const types = await Promise.all(ids.map((id) => redis.client.type(keyOf(id))));
  expect(types).toEqual(['string', 'list', 'string', 'string', 'hash', 'list', 'string']);
});

// Redis 7.2.4 would spell that number with an exponent.
test('a deadline that is a multiple of 10^8 is written', async () => {
  const deadline = (Math.floor(clock.now / 1e8) + 1) * 1e8;
  // A window this short is its own step, and the margin is 100 ms.
  clock.now = deadline - 200;
  await open(5, 0.1, strictRedis(redis.url)).consume('a');
  const key = await redis.client.randomkey();
  expect(Math.abs(Date.now() + (await redis.client.pttl(key)) - deadline)).toBeLessThan(10_000);
});
