const assert = require('node:assert');
const { Model } = require('../support/model');
const { onEveryClock } = require('../support/stores');
const { atOnce, seeded } = require('../support/util');

const SEEDS = Number(process.env.DIFFERENTIAL_SEEDS ?? 24);
const STEPS = 1200;

/** Settings that between them cross every block size, field width and search path of the log. */
function scenario(random, seed, layout) {
  const plain = layout === 'zset';
  const tick = plain ? 1000 : random.pick([1, 1, 1, 300, 5_000_000]);
  const unit = plain ? 1 : random.pick([1, 1, 300, 1e9]);
  const windows = Array.from({ length: plain ? 1 : 1 + (seed % 3) }, () => ({
    ms: (1 + random.below(random.pick([60, 2000, 2000]))) * tick,
    limit: random.below(random.pick([8, 400, 400])) * unit,
  }));
  const counter = !plain && seed % 6 === 3;
  const blockMs = plain ? 0 : random.pick([0, 0, 0, 25]) * tick;
  const sliceMs = counter ? Math.ceil(windows[0].ms / 60) : 1;
  const options = { layout, algorithm: counter ? 'counter' : 'log', blockInSeconds: blockMs / 1000 };
  return { plain, tick, unit, windows, options, model: new Model(windows, { sliceMs, blockMs }) };
}

async function runSeed(make, clock, seed, layout) {
  const random = seeded(seed);
  const { plain, tick, unit, windows, options, model } = scenario(random, seed, layout);
  const limiter = make(
    windows.map(({ ms, limit }, index) => ({ limit, windowInSeconds: ms / 1000, name: `w${index}` })),
    options,
  );
  const refundShare = random.pick([5, 20, 45]);
  const charges = [];
  let admissions = [];

  async function decide(method, cost, limits) {
    const { decision: expected, hit } = model.decide(method, clock.now, cost, limits);
    if (method === 'isAllowed') {
      return assert.deepStrictEqual(await limiter.isAllowed(seed), {
        allowed: expected.allowed,
        count: expected.count,
      });
    }
    const decision = await limiter[method](seed, { cost, limit: limits });
    assert.deepStrictEqual(decision, expected);
    if (method === 'consume') charges.push({ decision, hit });
    if (hit) {
      // By the time of admission, and with nothing of the model's counting.
      admissions.push({ at: clock.now, hit });
      for (const [index, { ms }] of windows.entries()) {
        const held = admissions.reduce((sum, one) => sum + (one.at > clock.now - ms ? one.hit.cost : 0), 0);
        assert.ok(held <= limits[index], 'a window holds more than its limit');
      }
    }
    return decision;
  }

  async function consumeAndRetry(cost, limits) {
    const { retryAfterMs } = await decide('consume', cost, limits);
    if (retryAfterMs === 0 || !Number.isFinite(retryAfterMs) || random.below(25) > 0) return;
    clock.now += retryAfterMs - 1;
    assert.strictEqual((await decide('peek', cost, limits)).allowed, false, 'passed a millisecond early');
    clock.now += 1;
    assert.strictEqual((await decide('consume', cost, limits)).allowed, true, 'denied after its wait');
  }

  async function refund() {
    const { decision, hit } = charges.at(
      -1 - random.below(Math.min(charges.length, random.pick([3, 80, 400]))),
    );
    const cost = random.pick([undefined, undefined, unit]);
    assert.strictEqual(await limiter.refund(decision, cost), model.refund(clock.now, hit, cost ?? 1e12));
  }

  for (let step = 0; step < STEPS; step++) {
    clock.now += random.pick([0, 1, 1, 1, 2, 6]) * tick;
    const cost = plain ? 1 : random.pick([0, 1, 1, 1, 1, 1, 1, 2, 3, 90]) * unit;
    const own = windows.map(({ limit }) => limit);
    const limits = random.below(10) === 0 ? own.map(() => random.below(500) * unit) : own;
    const roll = random.below(1000);
    if (roll < 1) {
      await limiter.reset(seed);
      model.reset();
      admissions = [];
    } else if (roll < 5 && !plain) {
      const ms = (1 + random.below(30)) * tick;
      await limiter.block(seed, ms / 1000);
      model.block(clock.now, ms);
    } else if (roll < 8) clock.now += random.below(model.longest * 1.2);
    else if (roll < 60) await decide('isAllowed', 1, own);
    else if (roll < 120) await decide('peek', cost, limits);
    else if (roll < 150) await atOnce(2 + random.below(5), () => decide('consume', cost, limits));
    else if (roll < 150 + refundShare * 10 && charges.length > 0) await refund();
    else await consumeAndRetry(cost, limits);
  }
}

onEveryClock((make, clock, store) => {
  const seeds = Array.from({ length: SEEDS }, (_, seed) => seed);
  test.each(seeds)('matches the model with seed %i', (seed) => runSeed(make, clock, seed, 'compact'));
  if (store === 'Redis') {
    test.each(seeds.slice(0, SEEDS / 4))('the zset layout does with seed %i', (seed) =>
      runSeed(make, clock, seed, 'zset'),
    );
  }
});
