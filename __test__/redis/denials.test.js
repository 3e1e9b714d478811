// The denial cache.

const { RecentMap } = require('../../dist/common/recent');
const { startRedis } = require('../support/redis');
const { open, strictRedis } = require('../support/stores');
const { admitted, inTurn, sleep } = require('../support/util');

let server;
beforeAll(async () => {
  server = await startRedis();
});

/** A limiter that has just been denied for id 'a', and a twin that stands for another process. */
async function denied(options, seconds = 600) {
  const settings = { ...strictRedis(server.url), denyCacheMs: 60_000, ...options };
  const [limiter, twin] = [open(2, seconds, settings), open(2, seconds, settings)];
  const [charge, denial] = await Promise.all([limiter.consume('a', { cost: 2 }), limiter.consume('a')]);
  expect(denial.allowed).toBe(false);
  return { limiter, twin, charge, denial };
}

async function scriptCallsOf(task) {
  const before = await server.commandStats('evalsha');
  await task();
  return (await server.commandStats('evalsha')).calls - before.calls;
}

test('a flood does not reach Redis, and its waits count down', async () => {
  const { limiter, denial } = await denied();
  await sleep(20);
  const flood = async () => {
    const decisions = await inTurn(1000, () => limiter.consume('a'));
    expect(admitted(decisions)).toBe(0);
    expect(decisions[0]).toMatchObject({ count: 2, remaining: 0, degraded: false });
    expect(decisions[0].retryAfterMs).toBeLessThan(denial.retryAfterMs - 10);
  };
  expect(await scriptCallsOf(flood)).toBe(0);
  expect(limiter.stats().denied).toBe(1001);
});

test('0 turns it off', async () => {
  const { limiter } = await denied({ denyCacheMs: 0 });
  expect(await scriptCallsOf(() => inTurn(5, () => limiter.consume('a')))).toBe(5);
});

test.each([
  ['another id', (limiter) => limiter.consume('b')],
  ['another cost', (limiter) => limiter.consume('a', { cost: 0 })],
  ['another limit', (limiter) => limiter.consume('a', { limit: 3 })],
  ['peek', (limiter) => limiter.peek('a')],
  ['isAllowed', (limiter) => limiter.isAllowed('a')],
])('%s asks Redis', async (_, call) => {
  const { limiter } = await denied();
  expect(await scriptCallsOf(() => call(limiter))).toBe(1);
});

test("another process's reset shows only after denyCacheMs", async () => {
  const lasting = await denied();
  await lasting.twin.reset('a');
  expect((await lasting.limiter.consume('a')).allowed).toBe(false);

  const brief = await denied({ denyCacheMs: 50 });
  await brief.twin.reset('a');
  await sleep(51);
  expect((await brief.limiter.consume('a')).allowed).toBe(true);
});

test('never outlasts retryAfterMs', async () => {
  const { limiter, denial } = await denied({}, 0.1);
  await sleep(denial.retryAfterMs + 2);
  expect((await limiter.consume('a')).allowed).toBe(true);
});

describe.each([
  ['reset', ({ limiter }) => limiter.reset('a'), { allowed: true }],
  ['refund', ({ limiter, charge }) => limiter.refund(charge), { allowed: true }],
  ['block', ({ limiter }) => limiter.block('a', 6000), { retryAfterMs: expect.closeTo(6e6, -6) }],
])('its own %s', (_, change, expected) => {
  test('drops it, even before the change is answered', async () => {
    const state = await denied();
    const [, decision] = await Promise.all([change(state), state.limiter.consume('a')]);
    expect(decision).toMatchObject(expected);
  });

  test('drops a denial that was in flight', async () => {
    const state = await denied();
    await Promise.all([state.limiter.consume('a', { cost: 2 }), change(state)]);
    expect(await state.limiter.consume('a', { cost: 2 })).toMatchObject(expected);
  });
});

test.each([
  [5, 200],
  [2000, 20],
])('its map keeps a bounded number of ids of %i characters', (length, most) => {
  const map = new RecentMap(100);
  const ids = Array.from({ length: 1000 }, (_, index) => `${index}`.padEnd(length));
  for (const id of ids) map.set(id, true);
  expect(ids.filter((id) => map.get(id)).length).toBeLessThanOrEqual(most);
  expect(map.get(ids[999])).toBe(true);
});
