const assert = require('node:assert');
const { onEveryClock } = require('../support/stores');
const { atOnce, seeded } = require('../support/util');
const { BucketModel } = require('./model');

const SEEDS = Number(process.env.DIFFERENTIAL_SEEDS ?? 36);
const STEPS = 400;
const AMOUNTS = [0, 1, 2, 3, 7, 1000, 999_999_999_989, 1e12];
const WINDOWS_MS = [1, 7, 1000, 86_400_000, 31_622_399_999, 31_622_400_000];
/** Keeps a run within the centuries that Redis's keys can live. */
const LONGEST_SKIP_MS = 1e11;

async function runSeed(make, clock, seed) {
  const random = seeded(seed);
  const ms = WINDOWS_MS[seed % WINDOWS_MS.length];
  const own = { limit: random.pick(AMOUNTS), burst: random.pick(AMOUNTS.slice(1)) };
  const blockMs = random.pick([0, 0, 0, 1 + random.below(ms)]);
  const options = { algorithm: 'bucket', burst: own.burst, blockInSeconds: blockMs / 1000 };
  const limiter = make(own.limit, ms / 1000, options);
  const model = new BucketModel(ms, blockMs);
  const charges = [];
  clock.set(0);

  async function decide(method, call) {
    const { decision: expected, charge } = model.decide(method, clock.now, call);
    const decision = await limiter[method](seed, call);
    const { windows: _, ...fields } = decision;
    assert.deepStrictEqual(fields, expected);
    if (charge) charges.push({ decision, charge });
    return decision;
  }

  async function consumeAndRetry(call) {
    const { retryAfterMs } = await decide('consume', call);
    if (retryAfterMs === 0 || retryAfterMs > LONGEST_SKIP_MS || call.cost === 0) return;
    clock.now += retryAfterMs - 1;
    assert.strictEqual((await decide('peek', call)).allowed, false, 'passed a millisecond early');
    clock.now += 1;
    assert.strictEqual((await decide('consume', call)).allowed, true, 'denied after its wait');
  }

  async function correct(roll, cost) {
    const [{ decision, charge }] = charges.splice(-1 - random.below(Math.min(charges.length, 5)), 1);
    if (roll % 2 === 0)
      return assert.strictEqual(await limiter.refund(decision, cost), model.refund(clock.now, charge, cost));
    assert.strictEqual(await limiter.settle(decision, cost), true);
    model.settle(clock.now, charge, cost);
  }

  for (let step = 0; step < STEPS; step++) {
    clock.now += random.below(1 + random.pick([0, 3, ms / 50, ms]));
    const terms = random.below(10) === 0 ? { limit: random.pick(AMOUNTS), burst: random.pick(AMOUNTS) } : own;
    const cost = random.pick([1, terms.burst, random.below(terms.burst / 3 + 1), random.pick(AMOUNTS)]);
    const [roll, call] = [random.below(100), { cost, ...terms }];
    if (roll < 2) {
      await limiter.reset(seed);
      model.reset();
    } else if (roll < 4) {
      await limiter.block(seed, ms / 1000);
      model.blockedUntil = Math.max(model.blockedUntil, clock.now + ms);
    } else if (roll < 15) await decide('peek', call);
    else if (roll < 25) await atOnce(2 + random.below(5), () => decide('consume', call));
    else if (roll < 30) await atOnce(3, (index) => decide('consume', { ...call, cost: index }));
    else if (roll < 45 && charges.length > 0) await correct(roll, cost);
    else await consumeAndRetry(call);
  }
}

onEveryClock((make, clock) => {
  const seeds = Array.from({ length: SEEDS }, (_, seed) => seed);
  test.each(seeds)('matches exact arithmetic with seed %i', (seed) => runSeed(make, clock, seed));
});
