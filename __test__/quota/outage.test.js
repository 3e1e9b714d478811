const { hasWritten, startLinkedRedis, TRANSPORTS } = require('../support/outages');
const { PATIENT } = require('../support/stores');
const { admitted, inTurn, until } = require('../support/util');
const { alertsOf, DAY_MS, openQuota, shares } = require('./support');

const flood = async (quota, plan) => admitted(await inTurn(60, () => quota.consume('a', plan)));
/** Keeps a period's end away from the test. */
const MID_PERIOD = { anchor: Date.now() - 10 * DAY_MS, denyCacheMs: 0 };

async function setUp(options, transport) {
  const redis = await startLinkedRedis(transport);
  const own = { ...MID_PERIOD, ...PATIENT, redis: redis.server.url, name: 'it', onStoreError: 'throw' };
  const quota = redis.make.quota(100, 'month', { ...MID_PERIOD, ...options });
  async function mend() {
    redis.link.mend();
    await until(() =>
      quota.ready().then(
        () => true,
        () => false,
      ),
    );
    await hasWritten(quota);
  }
  return { redis, quota, witness: openQuota(100, 'month', own), mend };
}

describe.each(TRANSPORTS)('on %s', (transport) => {
  test('it starts from its last count, is rationed, and is written afterwards with its alert', async () => {
    const { redis, quota, witness, mend } = await setUp({ alertAt: 0.5 }, transport);
    const alerts = alertsOf(quota);
    await quota.consume('a', { cost: 45 });
    await redis.cut(quota);
    const first = await quota.consume('a');
    expect([first.count, first.degraded, await flood(quota), alerts]).toEqual([46, true, 9, []]);
    const receipt = quota.receipt(first);
    await mend();
    await until(() => alerts.length > 0);
    await quota.settle(receipt, 0);
    expect([(await witness.usage('a')).count, shares(alerts)]).toEqual([54, [0.5]]);
  });

  test('a grant whose reply is lost counts once when it is made again', async () => {
    const { redis, quota, witness, mend } = await setUp({}, transport);
    await quota.consume('a');
    redis.link.dropReplies = true;
    await expect(quota.grant('a', 50, { key: 'pay-1' })).rejects.toThrow();
    await mend();
    expect([await quota.grant('a', 50, { key: 'pay-1' }), (await witness.usage('a')).credits]).toEqual([
      false,
      50,
    ]);
  });
});

test('the fallback admits what was left of the limit and the credits, which the write then spends', async () => {
  const { redis, quota, witness, mend } = await setUp();
  await quota.consume('a', { cost: 97 });
  await quota.grant('a', 4);
  await redis.cut(quota);
  expect(await flood(quota)).toBe(7);
  expect(await quota.usage('a')).toMatchObject({ limit: 100, remaining: 0, previous: null, degraded: true });
  await mend();
  expect(await witness.usage('a')).toMatchObject({ count: 104, credits: 0 });
});

test('while the ration is what limits an id, a decision resets with it', async () => {
  const { redis, quota } = await setUp();
  await quota.consume('a');
  await redis.cut(quota);
  expect(await quota.consume('a', { cost: 10 })).toMatchObject({ remaining: 0, resetMs: 3_600_000 });
  const { allowed, resetMs, retryAfterMs } = await quota.consume('a');
  expect([allowed, resetMs]).toEqual([false, retryAfterMs]);
  expect(resetMs).toBeLessThanOrEqual(3_600_000 + 1000);
});

test('an upgrade in an outage spares the credits, and the ration includes those', async () => {
  const { redis, quota, witness, mend } = await setUp();
  await quota.consume('a', { cost: 100 });
  await quota.grant('a', 200);
  await redis.cut(quota);
  expect([await flood(quota), await flood(quota, { limit: 50_000 })]).toEqual([30, 60]);
  await mend();
  expect(await witness.usage('a')).toMatchObject({ count: 190, credits: 170 });
});

test("an id that Redis has never seen gets its plan's period from the write", async () => {
  const { redis, quota, witness, mend } = await setUp();
  const plan = { limit: 50, timeZone: 'Asia/Tokyo', anchor: Date.now() - 3 * DAY_MS };
  await redis.cut(quota);
  expect(await flood(quota, plan)).toBe(5);
  await mend();
  expect(await witness.usage('a')).toMatchObject({ count: 5, periodStart: new Date(plan.anchor) });
});

test("what is admitted on each side of a period's end is written to its own period", async () => {
  const { redis, quota, witness, mend } = await setUp();
  const plan = { limit: 1000, anchor: Date.now() + 3000 };
  await quota.consume('a', { ...plan, cost: 990 });
  await redis.cut(quota);
  const before = await flood(quota, plan);
  await until(async () => (await quota.usage('a', plan)).count === 0);
  await inTurn(7, () => quota.consume('a', plan));
  await mend();
  expect([before, await witness.usage('a')]).toMatchObject([10, { count: 7, previous: { count: 1000 } }]);
});

test.each([
  ['memory', 10, 10],
  ['allow', 60, 60],
  ['deny', 0, 0],
])(
  "under '%s' it admits %i and writes %i, and changes are refused",
  async (onStoreError, passed, written) => {
    const { redis, quota, witness, mend } = await setUp({ onStoreError });
    await redis.cut(quota);
    for (const change of [() => quota.grant('a', 5), () => quota.setUsage('a', 5)])
      await expect(change()).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
    expect(await flood(quota)).toBe(passed);
    expect(await quota.usage('a')).toMatchObject({
      periodStart: new Date(MID_PERIOD.anchor),
      degraded: true,
    });
    await mend();
    expect(await witness.usage('a')).toMatchObject({ count: written, credits: 0 });
  },
);

test("under 'throw' usage rejects too", async () => {
  const { redis, quota } = await setUp({ onStoreError: 'throw' });
  await redis.cut(quota);
  await expect(quota.usage('a')).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
});

test('close writes the usage and the settlements that were kept, and raises their alert', async () => {
  const { redis, quota, witness } = await setUp({ alertAt: 0.8 });
  const alerts = alertsOf(quota);
  const estimate = await quota.consume('a', { cost: 10 });
  await redis.cut(quota);
  await Promise.all([quota.consume('a', { cost: 5 }), quota.settle(estimate, 80)]);
  redis.link.mend();
  await quota.close();
  expect([(await witness.usage('a')).count, shares(alerts)]).toEqual([85, [0.8]]);
});

test('an alert whose claim loses its reply still comes, once', async () => {
  const { redis, quota, mend } = await setUp({ alertAt: 0.8 });
  const alerts = alertsOf(quota);
  await quota.consume('a');
  redis.link.dropsAtNextMarker = true;
  expect(await quota.consume('a', { cost: 80 })).toMatchObject({ allowed: true, degraded: false });
  expect(alerts).toEqual([]);
  await mend();
  await until(() => alerts.length > 0);
  await quota.consume('a');
  expect(alerts).toMatchObject([{ at: 0.8, count: 81 }]);
});
