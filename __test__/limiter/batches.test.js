// Many ids, limiters and kinds of call at once, groups and settlement among them, against the model.

const assert = require('node:assert');
const { Model } = require('../support/model');
const { onEveryClock } = require('../support/stores');
const { seeded } = require('../support/util');

const SEEDS = Number(process.env.DIFFERENTIAL_SEEDS ?? 8);
const BATCHES = 250;

function makeLimits(make, random, name) {
  const unit = random.pick([1, 1, 300, 1e9]);
  const windows = Array.from({ length: random.pick([1, 1, 2, 3]) }, () => ({
    ms: 1 + random.below(random.pick([80, 1500, 1500])),
    limit: random.below(random.pick([12, 300, 900])) * unit,
  }));
  const isCounter = windows.length === 1 && random.below(5) === 0;
  const settings = {
    blockMs: random.pick([0, 0, 0, 20]),
    sliceMs: isCounter ? Math.ceil(windows[0].ms / 60) : 1,
  };
  const limiter = make(
    windows.map(({ ms, limit }, index) => ({ limit, windowInSeconds: ms / 1000, name: `w${index}` })),
    { name, blockInSeconds: settings.blockMs / 1000, algorithm: isCounter ? 'counter' : 'log' },
  );
  const models = Array.from({ length: 12 }, () => new Model(windows, settings));
  return { limiter, unit, models, limits: windows.map(({ limit }) => limit) };
}

async function runSeed(make, clock, seed, hasShards) {
  const random = seeded(seed);
  const all = ['a', 'b', 'c'].map((name) => makeLimits(make, random, name));
  const { consumeAll } = all[0].limiter.constructor;
  const charges = [];
  const outcomes = new Set();

  function pickEntry({ limiter, unit, models, limits } = random.pick(all), isPlain = false) {
    // A few ids are busy, and their logs grow long.
    const id = random.below(random.pick([1, 2, models.length]));
    const cost = (isPlain ? 1 : random.pick([0, 1, 1, 1, 1, 2, 3, 40])) * unit;
    const limit = isPlain || random.below(12) > 0 ? limits : limits.map(() => random.below(600) * unit);
    return { limiter, id, cost, limit, unit, model: models[id] };
  }

  /** Each of these asks the model and the limiter before its first await. */
  async function decide(method, entry) {
    const { limiter, id, cost, limit, model } = entry;
    const { decision, hit } = model.decide(method, clock.now, cost, limit);
    const given = await limiter[method](id, { cost, limit });
    assert.deepStrictEqual(given, decision);
    if (method === 'consume' && given.allowed) charges.push({ ...entry, hit, decision: given });
  }

  async function group(isPlain) {
    const entries = all.slice(random.below(2)).map((one) => pickEntry(one, isPlain));
    const ask = (method) =>
      entries.map(({ model, cost, limit }) => model.decide(method, clock.now, cost, limit));
    const allowed = ask('peek').every(({ decision }) => decision.allowed);
    const expected = ask(allowed ? 'consume' : 'check');
    const decisions = expected.map(({ decision }) => decision);
    const retryAfterMs = Math.max(...decisions.map((decision) => decision.retryAfterMs));
    const given = await consumeAll(
      entries.map(({ limiter, id, cost, limit }) => ({ limiter, id, cost, limit })),
    );
    assert.deepStrictEqual(given, { allowed, retryAfterMs, degraded: false, decisions });
    outcomes.add(allowed);
    if (!allowed) return;
    for (const [index, entry] of entries.entries())
      charges.push({ ...entry, hit: expected[index].hit, decision: given.decisions[index] });
  }

  async function followUp() {
    const charge = charges.at(-1 - random.below(Math.min(charges.length, random.pick([5, 300]))));
    const { limiter, model, decision, hit, unit, isSettled } = charge;
    if (random.below(2) === 0) {
      const expected = isSettled ? 0 : model.refund(clock.now, hit, unit);
      return assert.strictEqual(await limiter.refund(decision, unit), expected);
    }
    const actualCost = random.pick([0, 0, 1, 2, 30]) * unit;
    if (!isSettled) model.settle(clock.now, hit, actualCost);
    charge.isSettled = true;
    const given = random.below(2) === 0 ? decision : limiter.receipt(decision);
    assert.strictEqual(await limiter.settle(given, actualCost), !isSettled);
  }

  async function rare() {
    const [{ limiter, id, model }, roll] = [pickEntry(), random.below(8)];
    if (roll === 0) {
      model.reset();
      await limiter.reset(id);
    } else if (roll < 3) {
      model.block(clock.now, 15);
      await limiter.block(id, 0.015);
    } else {
      const expected = model.unblock(clock.now);
      assert.strictEqual(await limiter.unblock(id), expected);
    }
  }

  function anyCall(isPlain) {
    const roll = isPlain ? random.below(80) : random.below(100);
    // Across servers a group takes two steps, between which other calls come.
    if (roll < 15 && !hasShards) return group(isPlain);
    if (roll < 80) return decide('consume', pickEntry(undefined, isPlain));
    if (roll < 85) return decide('peek', pickEntry());
    return roll < 98 && charges.length > 0 ? followUp() : rare();
  }

  for (let batch = 0; batch < BATCHES; batch++) {
    clock.now += random.below(100) === 0 ? random.below(1600) : random.pick([0, 1, 1, 3, 9]);
    const isPlain = random.below(3) > 0;
    await Promise.all(
      Array.from({ length: random.pick([3, 10, 10, 30, batch % 25 ? 5 : 200]) }, () => anyCall(isPlain)),
    );
    if (batch % 4 === 0) await group(isPlain);
  }
  return outcomes;
}

onEveryClock((make, clock, store) => {
  test('matches the model, with groups both allowed and denied', async () => {
    const outcomes = [];
    for (let seed = 0; seed < SEEDS; seed++) {
      const ownNames = (windows, options) => make(windows, { ...options, name: `${options.name}${seed}` });
      outcomes.push(
        ...(await runSeed(ownNames, clock, seed, /cluster/i.test(store)).catch((cause) =>
          assert.fail(`seed ${seed}: ${cause.stack}`),
        )),
      );
    }
    expect(new Set(outcomes)).toEqual(new Set([true, false]));
  });
});
