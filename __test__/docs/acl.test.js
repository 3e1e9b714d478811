// The ACL of docs/reference/redis.md is enough for every call, and needs each of its grants.

const { open: openPermits } = require('../concurrency/support');
const { alertsOf, openQuota } = require('../quota/support');
const { startClockProxy } = require('../support/proxy');
const { startRedis } = require('../support/redis');
const { open, strictRedis, TestClock } = require('../support/stores');
const { moveSlot, startCluster } = require('../support/topologies');
const { admitted, inTurn } = require('../support/util');
const { blocks, read } = require('./pages');

const PAGE = 'docs/reference/redis.md';
const [, , username, ...RULES] = blocks(PAGE, 'text')[0].trim().split(' ');
const added = (row) =>
  new RegExp(`^\\| ${row}.*?\`(.*)\``, 'm').exec(read(PAGE))[1].replace('\\', '').split(' ');

const grant = (server, rules) => server.client.acl('SETUSER', username, 'reset', ...rules);
const asUser = (redis) => ({
  ...strictRedis({ ...redis, username, password: 'password' }),
  prefix: undefined,
  denyCacheMs: 0,
});

/** Fills a log of several blocks, empties some by refunds, and lets others expire. */
async function useEverything(server, { layout, db } = {}) {
  const clock = new TestClock();
  const { url } = await startClockProxy(server, clock);
  const limiter = open(300, 600, { ...asUser({ url, db }), layout });
  // Past the proxy, which spares the script its TIME.
  await open(1, 1, { ...asUser({ url: server.url, db }), layout }).ready();
  await server.client.script('FLUSH');
  await Promise.all([limiter.reset('a'), limiter.reset('b')]);
  const decisions = await inTurn(301, (second) => {
    clock.set(second);
    return limiter.consume('a');
  });
  for (const decision of decisions.slice(30, 260)) await limiter.refund(decision);
  // A hit that leaves the key's expiry as it is.
  await inTurn(2, (ms) => {
    clock.set(300.1 + ms / 1000);
    return limiter.consume('b');
  });
  clock.set(880);
  if (layout !== 'zset') await limiter.block('b', 1);
  return [(await limiter.isAllowed('a')).count, (await limiter.peek('a')).count];
}

let server;
beforeAll(async () => {
  server = await startRedis();
});

test.each([
  ['alone', () => [], {}],
  ['with a database', () => added('A database'), { db: 3 }],
  ['with the zset layout', () => added('The zset'), { layout: 'zset' }],
])('is enough %s', async (_, more, settings) => {
  await grant(server, [...RULES, ...more()]);
  expect(await useEverything(server, settings)).toEqual([20, 20]);
});

test.each(RULES.filter((rule) => rule.startsWith('+')))('needs %s', async (needed) => {
  await grant(
    server,
    RULES.filter((rule) => rule !== needed),
  );
  await expect(useEverything(server)).rejects.toThrow(/permissions|can't run this command/);
});

test.each(['-rpush', '-pexpireat'])('%s stops a log from growing, and loses none of it', async (harm) => {
  await grant(server, [...RULES, harm]);
  await server.client.flushall();
  const clock = new TestClock();
  const limiter = open(1000, 60, asUser({ url: (await startClockProxy(server, clock)).url }));
  let charged = 0;
  const fill = inTurn(1000, async () => {
    clock.now++;
    charged = (await limiter.consume('a')).count;
  });
  await expect(fill).rejects.toThrow(/permissions|can't run this command/);
  expect([charged, (await limiter.peek('a')).count]).toEqual([160, 160]);
  expect(await server.client.pttl(await server.client.randomkey())).toBeGreaterThan(0);
});

test('is enough on a cluster, while a slot moves', async () => {
  const { nodes } = await startCluster();
  for (const node of nodes) await grant(node, [...RULES, ...added('A cluster')]);
  const limiter = open(5, 600, asUser({ cluster: [nodes[0].url] }));
  await limiter.consume('a');
  const sizes = await Promise.all(nodes.map(({ client }) => client.dbsize()));
  const [from, to] = [nodes[sizes.indexOf(1)], nodes[sizes.indexOf(0)]];
  const slot = await from.client.cluster('KEYSLOT', await from.client.randomkey());
  await moveSlot(slot, from, to, () => limiter.consume('a'));
  expect((await limiter.consume('a')).count).toBe(3);
});

test.each([
  ['with', () => added('A bucket'), true],
  ['without', () => [], false],
])('a bucket counts %s its grant', async (_, more, isUsed) => {
  await grant(server, [...RULES, ...more()]);
  await server.client.flushall();
  await server.client.config('RESETSTAT');
  const { url } = await startClockProxy(server, new TestClock());
  const limiter = open(100, 1, { ...asUser({ url }), algorithm: 'bucket', burst: 5 });
  expect(admitted(await inTurn(7, () => limiter.consume('a')))).toBe(5);
  expect((await server.commandStats('setrange')).calls > 0).toBe(isUsed);
});

test.each([
  ['with', () => added('A bucket or a quota')],
  ['without', () => []],
])('a quota does everything %s its grant', async (_, more) => {
  await grant(server, [...RULES, ...more()]);
  await server.client.flushall();
  const quota = openQuota(4, 'year', { ...asUser({ url: server.url }), name: 'it', alertAt: 0.5 });
  const alerts = alertsOf(quota);
  await Promise.all([quota.ready(), quota.setUsage('a', 1), quota.grant('a', 2, { key: 'pay-1' })]);
  const decisions = await inTurn(7, () => quota.consume('a'));
  await quota.settle(quota.receipt(decisions[0]), 0);
  await quota.reset('a');
  expect([admitted(decisions), alerts.length, (await quota.usage('a')).credits]).toEqual([5, 1, 1]);
});

describe('for overrides', () => {
  const grants = added('`trackDenials` or `overrides`');
  async function openWith(rules) {
    await grant(server, [...RULES, ...rules]);
    await server.client.flushall();
    return open(1, 60, { ...asUser({ url: server.url }), name: `api ${rules}`, overrides: true });
  }
  async function useAll(limiter) {
    await limiter.override('a', 5);
    return [(await limiter.listOverrides()).length, await limiter.clearOverride('a')];
  }

  test('is enough', async () => expect(await useAll(await openWith(grants))).toEqual([1, true]));

  test.each(grants)('needs %s', async (needed) => {
    const limiter = await openWith(grants.filter((rule) => rule !== needed));
    await expect(useAll(limiter)).rejects.toThrow(/permissions|can't run this command/);
  });

  test('without any, ready says so, and decisions go on with a warning', async () => {
    const limiter = await openWith([]);
    expect(await limiter.consume('a')).toMatchObject({ allowed: true, degraded: false });
    expect(warnings()).toMatchObject([{ code: 'OVERRIDES' }]);
    await expect(limiter.ready()).rejects.toThrow(/permissions|can't run this command/);
  });
});

describe('for permits', () => {
  const grants = added('`ConcurrencyLimiter`');
  async function openWith(rules) {
    await grant(server, [...RULES, ...rules]);
    await server.client.flushall();
    const { denyCacheMs, ...options } = asUser({ url: server.url });
    return openPermits(1, options);
  }

  test('is enough', async () => {
    const limiter = await openWith(grants);
    await (await limiter.acquire('a')).release();
    expect([(await limiter.acquire('a')).allowed, limiter.stats().storeErrors]).toEqual([true, 0]);
  });

  test.each(grants)('needs %s, as ready says, and leaves no key for ever', async (needed) => {
    const limiter = await openWith(grants.filter((rule) => rule !== needed));
    await expect(limiter.ready()).rejects.toThrow(/permissions|can't run this command/);
    for (const key of await server.client.keys('*')) expect(await server.client.pttl(key)).toBeGreaterThan(0);
  });
});
