const { parse } = require('papaparse');
const { command } = require('../cli/command');
const { open: openPermits } = require('../concurrency/support');
const { startRedis } = require('../support/redis');
const { open, PATIENT } = require('../support/stores');
const { until } = require('../support/util');
const { DAY_MS, openQuota } = require('./support');

const anchor = Date.now() - 10 * DAY_MS;
let server;
const cli = (...args) => command(args, { env: { REDIS_URL: server.url } });
const json = async (...args) => JSON.parse((await cli(...args, '--json')).stdout);
const monthly = (options) =>
  openQuota(1000, 'month', {
    redis: server.url,
    name: 'calls',
    anchor,
    denyCacheMs: 0,
    ...PATIENT,
    ...options,
  });
beforeEach(async () => {
  server = await startRedis();
});

test('list, top and inspect show quotas and permits', async () => {
  const quota = monthly();
  await Promise.all([quota.consume('ada', { cost: 800 }), quota.grant('ada', 50, { key: 1 })]);
  await openPermits(5, { redis: server.url, name: 'streams', ...PATIENT }).acquire('ada');
  expect(await json('list')).toMatchObject([
    { name: 'calls', algorithm: 'quota', period: 'month', ids: 1 },
    { name: 'streams', algorithm: 'permits', windowInSeconds: null, ids: 1 },
  ]);
  const periodEnd = (await quota.usage('ada')).periodEnd.toISOString();
  const rows = [
    { name: 'calls', count: 800, limit: 1000, credits: 50, periodEnd },
    { name: 'streams', count: 1 },
  ];
  expect([await json('top'), await json('inspect', 'ada')]).toMatchObject([rows, rows]);
  expect((await cli('top')).stdout).toMatch(/calls \[quota\] +month +800 +80(\.0)?% +50 +(1[789]|2[01]) d/);
});

test('grant adds credits, and shares its keys with the app', async () => {
  const quota = monthly();
  await quota.grant('ada', 10, { key: 'pay-1' });
  expect((await cli('grant', 'ada', '5k', '--once=pay-2')).stdout).toContain('It has 5,010 now');
  expect(await json('grant', 'ada', '10', '--once=pay-1')).toMatchObject([{ granted: false }]);
  expect([await quota.grant('ada', 1, { key: 'pay-2' }), (await quota.usage('ada')).credits]).toEqual([
    false,
    5010,
  ]);
});

test('grant needs to know which quota is meant', async () => {
  expect(await cli('grant', 'ada', '5')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('--window month'),
  });
  expect((await cli('grant', 'ada', '5', '--name=calls', '--window=month')).stderr).toContain('had no keys');
  await monthly({ name: 'tokens' }).consume('bob');
  expect(await cli('grant', 'ada', '5')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('--name'),
  });
  expect((await monthly().usage('ada')).credits).toBe(5);
});

test('block and reset keep the credits, unless reset is told', async () => {
  const quota = monthly();
  await Promise.all([quota.consume('ada', { cost: 7 }), quota.grant('ada', 50)]);
  await json('block', 'ada', '60');
  expect(await quota.peek('ada')).toMatchObject({ allowed: false, count: 7 });
  expect((await cli('reset', 'ada')).stdout).toContain('50 credits stay');
  expect(await quota.usage('ada')).toMatchObject({ count: 0, remaining: 1050 });
  await json('reset', 'ada', '--credits');
  expect((await quota.usage('ada')).credits).toBe(0);
});

test("usage lists each id's own period, or the one before", async () => {
  const quota = monthly();
  const plan = { limit: 20, anchor: Date.now() + 1500 };
  await Promise.all([quota.consume('ada', { cost: 3 }), quota.consume('bob', { ...plan, cost: 9 })]);
  await open(5, 60, { redis: server.url, ...PATIENT }).consume('cy');
  await until(async () => (await quota.usage('bob', plan)).previous);
  const periodStart = new Date(anchor).toISOString();
  expect(await json('usage')).toMatchObject([
    { name: 'calls', id: 'ada', count: 3, limit: 1000, periodStart },
  ]);
  const periodEnd = new Date(plan.anchor).toISOString();
  expect(await json('usage', '--previous')).toMatchObject([{ id: 'bob', count: 9, limit: 20, periodEnd }]);
});

test('usage --csv marks every id that a spreadsheet would not keep as text', async () => {
  const cells = {
    acme: 'acme',
    'a,"b"': 'a,"b"',
    müller: 'müller',
    '007': "'007",
    '1e5': "'1e5",
    '=1+1': "'=1+1",
    '@x': "'@x",
    '-5': "'-5",
    true: "'true",
    'mar-1': "'mar-1",
    'x;=1': "x;'=1",
    'a\nb': 'a\\nb',
  };
  const quota = monthly();
  await Promise.all(Object.keys(cells).map((id) => quota.consume(id)));
  const { stdout } = await cli('usage', '--csv');
  expect(stdout).toMatch(/^\ufeffname,id,count,limit,credits,periodStart,periodEnd\r\n/);
  const { data } = parse(stdout, { header: true, skipEmptyLines: true });
  expect(data.map(({ id }) => id).sort()).toEqual(Object.values(cells).sort());
});

describe('doctor', () => {
  const persistence = async () => (await json('doctor')).checks.find(({ check }) => check === 'Persistence');

  test.each([
    ['quotas', () => monthly().consume('a')],
    ['overrides', () => open(5, 60, { redis: server.url, overrides: true, ...PATIENT }).override('a', 9)],
  ])('warns where %s lie in a Redis that keeps nothing on disk', async (what, store) => {
    expect(await persistence()).toBeUndefined();
    await store();
    const found = expect.stringContaining(`${what} lie in a Redis that keeps nothing on disk`);
    expect(await persistence()).toMatchObject({ status: 'warn', found });
    await server.client.config('SET', 'save', '60 1');
    expect(await persistence()).toMatchObject({ status: 'ok', found: expect.stringContaining('snapshots') });
  });
});
