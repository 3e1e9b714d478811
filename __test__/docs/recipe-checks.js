// The longer checks of blocks in docs/recipes.md.

const channels = require('node:diagnostics_channel');
const { serve } = require('../support/apps');
const { stopLater } = require('../support/cleanup');
const { startClockProxy } = require('../support/proxy');
const { startRedis } = require('../support/redis');
const { open, PATIENT, TestClock } = require('../support/stores');
const { admitted, atOnce, inTurn, sleep, until } = require('../support/util');
const { evaluate } = require('./pages');

async function loginProtection(code) {
  const logIn = await evaluate(code, 'logIn', { isRightPassword: (_, password) => password === 'right' });
  const fiveGuesses = [...Array(5).fill('wrong password'), ...Array(25).fill('try later')];
  const spellings = ['ada', 'Ada', ' ada', 'ADA\t', 'ａｄａ'];
  expect(await atOnce(30, (index) => logIn('192.0.2.2', spellings[index % 5], 'guess'))).toEqual(fiveGuesses);
  expect(await atOnce(30, (index) => logIn(`2001:db8::${index}`, 'ada', 'guess'))).toEqual(fiveGuesses);

  const owner = (password) => logIn('192.0.2.1', 'ada', password);
  expect(await inTurn(10, () => owner('right'))).toEqual(Array(10).fill('welcome'));
  await atOnce(6, () => owner('right'));
  expect(await owner('right')).toBe('welcome');
  await inTurn(4, () => owner('typo'));
  expect(await atOnce(2, () => owner('right'))).toContain('welcome');
  expect(await owner('right')).toBe('welcome');

  const checked = (answers) => answers.filter((answer) => answer === 'wrong password').length;
  expect(checked(await atOnce(60, (index) => logIn('192.0.2.3', `user${index}`, 'guess')))).toBe(50);
  expect(checked(await atOnce(120, (index) => logIn(`198.51.100.${index}`, 'bob', 'guess')))).toBe(100);
  await atOnce(200, () => logIn('192.0.2.4', 'eve', 'guess'));
  expect(await logIn('192.0.2.5', 'eve', 'right')).toBe('welcome');
}

async function escalatingBlocks(code) {
  const clock = new TestClock();
  jest.replaceProperty(process.env, 'REDIS_URL', (await startClockProxy(await startRedis(), clock)).url);
  const [requests, strikes] = await evaluate(code, '[requests, strikes]');
  const admit = (id) => requests.consume(id);
  let now = 0;
  async function pass(seconds) {
    now += seconds;
    clock.set(now);
    // The denial cache runs on real time.
    await sleep(110);
  }
  async function expectBlockOf(seconds, strike) {
    const burst = await atOnce(50, () => admit('ada'));
    expect(admitted(burst)).toBe(20);
    await until(async () => (await strikes.peek('ada')).count === strike, 5000);
    await until(async () => (await admit('ada')).retryAfterMs === seconds * 1000, 5000);
    await pass(seconds - 1);
    expect(await admit('ada')).toMatchObject({ allowed: false, retryAfterMs: 1000 });
    await pass(1);
  }
  for (const [index, seconds] of [60, 600, 3600, 3600].entries()) await expectBlockOf(seconds, index + 1);
  await pass(86_400);
  await expectBlockOf(60, 1);
}

const askModel = async (prompt) => ({ tokens: prompt.length });

async function tokenBudgets(code) {
  const [complete, tokens] = await evaluate(code, '[complete, tokens]', { askModel });
  expect(await complete('ada', 'hello', 50_000)).toEqual({ tokens: 5 });
  expect((await tokens.peek('ada')).count).toBe(5);
  const aborted = await inTurn(20, () => complete('bob', undefined, 50_000).catch(() => 'admitted'));
  expect(aborted.filter((outcome) => outcome === 'admitted')).toHaveLength(2);
  await complete('ada', 'a'.repeat(100_000), 10);
  expect((await tokens.peek('ada')).count).toBe(100_005);
  expect((await complete('ada', 'hello', 1)).retryAfterMs).toBeGreaterThan(0);
}

async function queueWorker(code) {
  const jobs = [];
  const [submit, tokens] = await evaluate(code, '[submit, tokens]', {
    queue: { add: (job) => jobs.push(JSON.stringify(job)) },
  });
  const work = await evaluate(code, 'work', { askModel });
  expect(await inTurn(3, () => submit('ada', 'hello', 40_000))).toEqual([true, true, false]);
  await atOnce(2, () => work(JSON.parse(jobs[0])));
  expect([jobs.length, (await tokens.peek('ada')).count]).toEqual([2, 40_005]);
}

async function outboundThrottling(code) {
  const [times, pauses] = [[], []];
  const { port } = await serve((_, response) => {
    times.push(Date.now());
    if (pauses.length > 0) response.writeHead(429, { 'retry-after': pauses.pop() });
    response.end();
  });
  const [callPartner, pauseOf] = await evaluate(code, '[callPartner, pauseOf]');
  const call = () => callPartner(`http://127.0.0.1:${port}`);
  const started = Date.now();
  await atOnce(11, call);
  expect(times[10] - started).toBeGreaterThanOrEqual(1000);
  pauses.push('2');
  expect((await call()).status).toBe(200);
  expect(times[12] - times[11]).toBeGreaterThanOrEqual(2000);

  const pause = (text) => pauseOf({ headers: { get: () => text } });
  expect([null, '0', 'soon', '120', '99999999999'].map(pause)).toEqual([1, 1, 1, 120, 3600]);
  expect(pause(new Date(Date.now() + 90_000).toUTCString())).toBeCloseTo(90, -1);
}

async function openTelemetry(code) {
  const { metrics } = require('@opentelemetry/api');
  const { MeterProvider, MetricReader } = require('@opentelemetry/sdk-metrics');
  const reader = new (class extends MetricReader {
    async onForceFlush() {}
    async onShutdown() {}
  })();
  metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));
  const subscribe = jest.spyOn(channels, 'subscribe');
  await evaluate(code, '0');
  stopLater(() => {
    for (const subscription of subscribe.mock.calls) channels.unsubscribe(...subscription);
    metrics.disable();
  });
  async function points(name) {
    const all = (await reader.collect()).resourceMetrics.scopeMetrics[0].metrics;
    const { dataPoints } = all.find(({ descriptor }) => descriptor.name === `rate_limit.${name}`);
    return dataPoints
      .filter(({ attributes }) => attributes.limiter === 'api')
      .map(({ attributes, value }) => ({ ...attributes, value }));
  }

  const server = await startRedis();
  const limiter = open(2, 60, { ...PATIENT, redis: server.url, name: 'api', blockInSeconds: 60 });
  await inTurn(5, () => limiter.consume('ada'));
  expect(await points('decisions')).toEqual([
    { limiter: 'api', allowed: true, degraded: false, value: 2 },
    { limiter: 'api', allowed: false, degraded: false, value: 3 },
  ]);
  expect(await points('blocks')).toEqual([{ limiter: 'api', value: 1 }]);
  await server.kill();
  await limiter.consume('bob');
  expect(await points('outage')).toEqual([{ limiter: 'api', value: 1 }]);
  await server.start();
  await until(async () => (await points('outage'))[0].value === 0);
}

module.exports = {
  escalatingBlocks,
  loginProtection,
  openTelemetry,
  outboundThrottling,
  queueWorker,
  tokenBudgets,
};
