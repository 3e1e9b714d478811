// Refunds that empty much of a log that is longer than one pass of compaction.

const assert = require('node:assert');
const { Model } = require('../support/model');
const { open, strictRedis, TestClock, useClockedRedis } = require('../support/stores');
const { inTurn, seeded } = require('../support/util');

const [LIMIT, WINDOW_MS] = [100_000, 600_000];
/** About 460 blocks. */
const HITS = 9000;
const clock = new TestClock();
const redis = useClockedRedis(clock);

const blockCount = async () => redis.client.llen(await redis.client.randomkey());

/** A log beside its model. Every 200th call checks counts and waits all along the log. */
function openLog(seed) {
  const limiter = open(LIMIT, WINDOW_MS / 1000, { ...strictRedis(redis.url), denyCacheMs: 0 });
  const [model, random] = [new Model([{ limit: LIMIT, ms: WINDOW_MS }], {}), seeded(seed)];
  let calls = 0;
  async function check() {
    const count = model.count(clock.now, WINDOW_MS);
    for (const limit of [1, 1 + random.below(count), 1 + random.below(count), count + 1]) {
      const { windows: _, ...expected } = model.decide('peek', clock.now, 1, [limit]).decision;
      const { windows, ...decision } = await limiter.peek('a', { limit });
      assert.deepStrictEqual(decision, expected);
    }
  }
  async function charge() {
    const hit = { at: ++clock.now, cost: 1 };
    model.hits.push(hit);
    return { hit, decision: await limiter.consume('a') };
  }
  async function refund({ hit, decision }) {
    assert.strictEqual(await limiter.refund(decision), Number(hit.at > clock.now - WINDOW_MS));
    hit.cost = 0;
    if (++calls % 200 === 0) await check();
  }
  return { charge, refund, check, random };
}

const shuffled = (items, { below }) =>
  items
    .map((item) => [below(1e9), item])
    .sort(([a], [b]) => a - b)
    .map(([, item]) => item);

test.each([
  ['oldest first', (charges) => charges, 100],
  ['newest first', (charges) => charges.toReversed(), 100],
  ['in any order', shuffled, 250],
])(
  'refunds of all but every 500th hit, %s, stay exact and shrink the log',
  async (_, order, mostBlocks) => {
    const log = openLog(1);
    const charges = await inTurn(HITS, log.charge);
    for (const charge of order(
      charges.filter((_, index) => index % 500 > 0),
      log.random,
    ))
      await log.refund(charge);
    expect(await blockCount()).toBeLessThan(mostBlocks);
    // What has moved can still be refunded, and expires in its turn.
    for (const charge of charges.filter((_, index) => index % 1000 === 500)) await log.refund(charge);
    for (
      clock.now = charges[0].hit.at + WINDOW_MS;
      clock.now < charges.at(-1).hit.at + WINDOW_MS;
      clock.now += 499
    )
      await log.check();
  },
  120_000,
);

test.each([
  ['many live hits', 6000, 300, 450],
  ['one live hit', 1, 4000, 320],
])(
  'behind %s, hits that are refunded later do not pile up',
  async (_, kept, lag, mostBlocks) => {
    const log = openLog(2);
    const old = await inTurn(kept, log.charge);
    const recent = [];
    await inTurn(12_000, async (index) => {
      if (recent.push(await log.charge()) > lag) await log.refund(recent.shift());
      // Refunds among the old hits leave sums in the tree that a pass must carry over.
      if (index % 100 === 0 && old.length > 1)
        await log.refund(old.splice(log.random.below(old.length), 1)[0]);
    });
    await log.check();
    expect(await blockCount()).toBeLessThan(mostBlocks);
  },
  120_000,
);

test('no refund rewrites more than one pass of blocks', async () => {
  const log = openLog(3);
  const charges = await inTurn(2 * HITS, log.charge);
  let [written, most] = [0, 0];
  await redis.client.config('RESETSTAT');
  for (const charge of charges.filter((_, index) => index % 60 >= 20)) {
    await log.refund(charge);
    const { calls } = await redis.server.commandStats('lset');
    [written, most] = [calls, Math.max(most, calls - written)];
  }
  expect(most).toBeGreaterThan(50);
  expect(most).toBeLessThan(220);
}, 120_000);
