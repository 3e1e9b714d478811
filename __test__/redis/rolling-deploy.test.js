// The released script and today's take turns on the same keys, as they do during a rolling deploy.

const assert = require('node:assert');
const fs = require('node:fs');
const path = require('node:path');
const { Model } = require('../support/model');
const { startClockProxy } = require('../support/proxy');
const { startRedis } = require('../support/redis');
const { open, strictRedis, TestClock } = require('../support/stores');
const { atOnce, seeded, until } = require('../support/util');

const RELEASED = fs.readFileSync(path.join(__dirname, 'formats/v1.lua.txt'), 'utf8');
const OPERATIONS = { consume: 0, isAllowed: 1, peek: 2, refund: 3, block: 4 };
const STEPS = 1500;

const clock = new TestClock();
const doubles = (numbers) => Buffer.from(Float64Array.from(numbers).buffer);
let [server, sha, nonce] = [undefined, undefined, 0];
beforeAll(async () => {
  server = await startRedis();
  sha = await server.client.script(
    'LOAD',
    RELEASED.replace("call('TIME')", '{ table.remove(ARGV), table.remove(ARGV) }'),
  );
});

/** One call as the release made it, and the numbers of its answer. */
async function askReleased(
  { key, asCluster, windows, sliceMs },
  method,
  { cost, blockMs, generation = 0, at = 0 },
) {
  nonce += 2;
  const request = [OPERATIONS[method], cost, blockMs, sliceMs, generation, at, 0, windows.length];
  const [packed, ...failure] = await server.client.evalshaBuffer(
    ...[sha, 1, key, Buffer.concat([doubles([nonce]), Buffer.of(Number(asCluster))])],
    Buffer.concat([
      Buffer.of(1, 0),
      doubles([...request, ...windows.flatMap(({ ms, limit }) => [ms, limit])]),
    ]),
    ...[(clock.now % 1000) * 1000, Math.floor(clock.now / 1000)],
  );
  assert.deepStrictEqual(failure.map(String), []);
  return [...new Float64Array(Uint8Array.from(packed).buffer)];
}

describe.each([
  ['one server', false],
  ['a cluster', true],
])('as on %s', (_, asCluster) => {
  test.each([0, 1, 2, 3, 4, 5, 6, 7])('both agree with the model, with seed %i', async (seed) => {
    const random = seeded(seed);
    const [tick, unit] = [[1, 1, 40, 5000][seed % 4], random.pick([1, 1, 300])];
    const windows = [{ ms: 1000 * tick, limit: [40, 2000, 400][seed % 3] * unit }];
    if (seed % 2 === 1) windows.push({ ms: 50 * tick, limit: 30 * unit });
    const [isCounter, blockMs] = [seed === 4, seed === 5 ? 10 * tick : 0];
    const sliceMs = isCounter ? Math.ceil(windows[0].ms / 60) : 1;
    const options = strictRedis((await startClockProxy(server, clock, { asCluster })).url);
    const limiter = open(
      windows.map(({ ms, limit }, index) => ({ limit, windowInSeconds: ms / 1000, name: `w${index}` })),
      {
        ...options,
        name: 'api',
        denyCacheMs: 0,
        blockInSeconds: blockMs / 1000,
        algorithm: isCounter ? 'counter' : 'log',
      },
    );
    const setting = { key: `${options.prefix}v1:api:${windows[0].ms}:a`, asCluster, windows, sliceMs };
    const [model, limits] = [new Model(windows, { sliceMs, blockMs }), windows.map(({ limit }) => limit)];
    /** Each takes its charge back through the version that made it. */
    const refunds = [];

    async function today(method, cost) {
      const { decision, hit } = model.decide(method, clock.now, cost, limits);
      const given = await limiter[method]('a', { cost });
      assert.deepStrictEqual(given, decision);
      if (hit) refunds.push({ hit, refund: () => limiter.refund(given) });
    }
    async function released(method, cost) {
      const { decision, hit } = model.decide(method, clock.now, cost, limits);
      const [verdict, detail, at, ...usages] = await askReleased(setting, method, { cost, blockMs });
      assert.deepStrictEqual(
        [verdict === 1, verdict === 1 ? 0 : detail, usages],
        [
          decision.allowed,
          decision.retryAfterMs,
          decision.windows.flatMap(({ count, resetMs }) => [count, resetMs]),
        ],
      );
      const refund = async () =>
        (await askReleased(setting, 'refund', { cost, blockMs, generation: detail, at }))[0];
      if (hit && method === 'consume') refunds.push({ hit, refund });
    }

    for (let step = 0; step < STEPS; step++) {
      clock.now += random.pick([0, 1, 1, 1, 2, 5]) * tick;
      const [roll, cost] = [random.below(1000), random.pick([1, 1, 1, 1, 2, 7]) * unit];
      // Now call by call, now in long stretches.
      const version = (step % 500 < 200 ? random.below(2) : Math.floor(step / 75) % 2) ? today : released;
      if (roll < 2) clock.now += random.below(1100) * tick;
      else if (roll < 20) await released('isAllowed', 1);
      else if (roll < 80) await version('peek', cost * 20);
      else if (roll < 110) await atOnce(3, () => today('consume', cost));
      else if (roll < 110 + 30 * seed && refunds.length > 0) {
        const [{ hit, refund }] = refunds.splice(-1 - random.below(Math.min(refunds.length, 200)), 1);
        assert.strictEqual(await refund(), model.refund(clock.now, hit, hit.cost));
      } else await version('consume', cost);

      // Each version counts on the deadline that the other has set.
      const newest = model.live(clock.now, model.longest).at(-1);
      if (!newest || step % 3 > 0) continue;
      const ttl = await server.client.pttl(setting.key);
      assert.ok(Date.now() + ttl >= newest.at + model.longest, `the key expires early at step ${step}`);
    }
  });
});

test.each([false, true])(
  "the released script stays exact on a key that has a waiter's place, with lists alone: %p",
  async (asCluster) => {
    const options = strictRedis((await startClockProxy(server, clock, { asCluster })).url);
    const limiter = open(10, 1, { ...options, name: 'api', denyCacheMs: 0 });
    const setting = {
      key: `${options.prefix}v1:api:1000:a`,
      asCluster,
      windows: [{ ms: 1000, limit: 10 }],
      sliceMs: 1,
    };
    const released = async (cost) =>
      (await askReleased(setting, 'consume', { cost, blockMs: 0 })).slice(0, 4);
    await released(4);
    const waiting = limiter.wait('a', { cost: 8 });
    await limiter.peek('a');
    clock.now += 100;
    await released(4);
    await until(async () => !(await limiter.unblock('a')) && !(await limiter.peek('a')).allowed);
    const [fits, overflows] = [await released(2), await released(1)];
    expect([fits[0], fits[3], overflows[0], overflows[1]]).toEqual([1, 10, 0, 900]);
    clock.now += 1000;
    expect(await waiting).toMatchObject({ count: 8 });
    expect([(await released(3))[0], (await released(2))[0]]).toEqual([0, 1]);
  },
);
