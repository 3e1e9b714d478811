const { inProcess } = require('../support/processes');
const { startRedis } = require('../support/redis');
const { strictRedis, TestClock, useClockedRedis } = require('../support/stores');
const { startCluster, startSentinels } = require('../support/topologies');
const { atOnce, inTurn, until } = require('../support/util');
const FROZEN = require('../redis/formats/quota-q1.json');
const { DAY_MS, in2100, openQuota } = require('./support');

const KEY = 'sl:q1:calls:2678400000:a';
const clock = new TestClock();
const redis = useClockedRedis(clock);

const monthly = (limit, options) =>
  openQuota(limit, 'month', {
    ...strictRedis(redis.url),
    prefix: undefined,
    name: 'calls',
    denyCacheMs: 0,
    ...options,
  });

// The fixture is frozen: every release must read it as this one does.
test.each(FROZEN)('format q1: $about', async ({ keys, now, plan, usage, after }) => {
  for (const [key, value] of Object.entries(keys)) await redis.client.set(key, Buffer.from(value, 'hex'));
  clock.now = now;
  const quota = monthly(100, { alertAt: 0.8 }).on('alert', () => expect('a second alert').toBeUndefined());
  expect(JSON.parse(JSON.stringify(await quota.usage('a', plan)))).toEqual(usage);
  expect(await quota.grant('a', 50, { key: 'pay-1' })).toBe(false);
  await quota.consume('a', plan);
  expect([(await redis.client.getBuffer(KEY)).toString('hex'), warnings()]).toEqual([after, []]);
});

test('it is one key of 110 bytes, which outlasts the next period and its credits', async () => {
  const quota = monthly(1000);
  const deadline = async () => Date.now() + (await redis.client.pttl(KEY));
  for (let month = 1; month < 9; month++) {
    clock.now = in2100(`0${month}-15T00:00`);
    await inTurn(20, () => quota.consume('a'));
    expect([await redis.client.keys('*'), await redis.client.strlen(KEY)]).toEqual([[KEY], 110]);
    expect((await deadline()) / DAY_MS).toBeCloseTo(in2100(`0${month + 1}-01T00:00`) / DAY_MS + 62, 2);
  }
  await quota.grant('a', 5, { key: 'pay-1' });
  expect((await deadline()) / DAY_MS).toBeCloseTo(clock.now / DAY_MS + 366, 2);
  for (const key of await redis.client.keys('*')) expect(await redis.client.pttl(key)).toBeGreaterThan(0);
});

test('calls that charge nothing make no key', async () => {
  const quota = monthly(5);
  await Promise.all([quota.ready(), quota.usage('a'), quota.consume('b', { cost: 6 }), quota.reset('c')]);
  expect(await redis.client.dbsize()).toBe(0);
});

test('a lone call is one round trip, with alerts and overrides, also as a period begins', async () => {
  const quota = monthly(1000, { redis: redis.server.url, alertAt: 0.8, overrides: true }).on(
    'alert',
    () => {},
  );
  await quota.override('a', 2000);
  await quota.consume('a');
  const monitor = await redis.client.monitor();
  const sent = [];
  monitor.on('monitor', (_, words, source) => source === 'lua' || sent.push(words));
  await inTurn(40, (index) => quota.consume(index % 2 ? 'a' : index, { timeZone: 'Asia/Tokyo' }));
  await redis.client.echo('end');
  await until(() => sent.at(-1)?.[0] === 'echo');
  monitor.disconnect();
  const isPoll = (words) => words[3]?.endsWith('!overrides');
  expect(sent.filter((words) => !isPoll(words))).toHaveLength(41);
});

test("it gains nothing when Redis's clock steps back over a period's end", async () => {
  const quota = monthly(1);
  for (const [time, allowed] of [
    ['03-31T23:59', true],
    ['04-01T00:00', true],
    ['03-31T23:58', false],
    ['04-01T00:01', false],
  ]) {
    clock.now = in2100(time);
    expect((await quota.consume('a')).allowed).toBe(allowed);
  }
});

test.each([
  ['a list', (client) => client.rpush(KEY, 'x')],
  ['a hash', (client) => client.hset(KEY, 'x', 1)],
  ['a text of its size', (client) => client.set(KEY, 'x'.repeat(110))],
])('%s in its key is refused and left alone', async (_, put) => {
  await put(redis.client);
  const [quota, before] = [monthly(5), await redis.client.dumpBuffer(KEY)];
  for (const call of [() => quota.consume('a'), () => quota.grant('a', 1), () => quota.reset('a')])
    await expect(call()).rejects.toMatchObject({ code: 'WRONG_TYPE' });
  expect(await redis.client.dumpBuffer(KEY)).toEqual(before);
});

test('reset removes a damaged one', async () => {
  const quota = monthly(5);
  await quota.consume('a');
  await redis.client.append(KEY, 'x');
  await expect(quota.consume('a')).rejects.toThrow('reset(id) removes it');
  await quota.reset('a');
  expect((await quota.consume('a')).count).toBe(1);
});

test('a cached denial ends with a grant, and belongs to one limit', async () => {
  const quota = monthly(1, { denyCacheMs: 60_000 });
  await inTurn(2, () => quota.consume('a'));
  await quota.grant('a', 1);
  expect((await quota.consume('a')).allowed).toBe(true);
  await quota.consume('a');
  await quota.setUsage('a', 0);
  expect((await quota.consume('a')).allowed).toBe(true);
});

/** Charges until it has been denied in two periods. The anchor ends the first one two seconds after all are ready. */
async function race(Limiter, { options, skewMs }) {
  const trueNow = Date.now;
  Date.now = () => trueNow() + skewMs;
  const barrier = new Limiter(4, 600, options);
  await barrier.consume('ready');
  while ((await barrier.peek('ready')).count < 4);
  // All four work out the first one's arrival to within a second, so Redis keeps whichever anchor comes first.
  const anchor = trueNow() + 2000;
  const quota = new Limiter.Quota(300, 'day', { ...options, name: 'calls', alertAt: [0.5, 1], anchor });
  const [alerts, admittedUntil, deniedUntil] = [[], [], new Set()];
  quota.on('alert', ({ at, periodEnd }) => alerts.push([at, Number(periodEnd)]));
  const granted = await quota.grant('a', 40, { key: 'pay-1' });
  const loop = async () => {
    while (!deniedUntil.has('second')) {
      const { allowed, resetMs } = await quota.consume('a');
      const period = resetMs > 3_600_000 ? 'second' : 'first';
      if (allowed) admittedUntil.push(period);
      else deniedUntil.add(period);
      await new Promise(setImmediate);
    }
  };
  await Promise.all(Array.from({ length: 10 }, loop));
  await quota.close();
  return { granted, alerts, periods: admittedUntil };
}

test.each([
  ['one server', async () => (await startRedis()).url],
  ['Sentinels', async () => (await startSentinels()).redis],
  ['a cluster', async () => (await startCluster()).redis],
])("four processes race across a period's end on %s, one with its clock two days off", async (_, start) => {
  const options = strictRedis(await start());
  const runs = await atOnce(4, (worker) =>
    inProcess(race, { options, skewMs: worker === 0 ? 2 * DAY_MS : 0 }),
  );
  const all = (field) => runs.flatMap(({ result }) => result[field]);
  const admittedIn = (period) => all('periods').filter((one) => one === period).length;
  expect([admittedIn('first'), admittedIn('second')]).toEqual([340, 300]);
  expect(all('granted').sort()).toEqual([false, false, false, true]);
  const alerts = all('alerts').sort((one, other) => one[1] - other[1] || one[0] - other[0]);
  expect(alerts.map(([at]) => at)).toEqual([0.5, 1, 0.5, 1]);
  expect(await openQuota(300, 'day', { ...options, name: 'calls' }).usage('a')).toMatchObject({
    count: 300,
    credits: 0,
    previous: { count: 340 },
  });
});
