// The checks of the recipes: whole solutions to one task, on several pages.

const channels = require('node:diagnostics_channel');
const { stopLater } = require('../support/cleanup');
const { run } = require('../support/processes');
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

async function bullmq(code) {
  const { Queue } = require('bullmq');
  const connection = { host: '127.0.0.1', port: Number(new URL(process.env.REDIS_URL).port) };
  const queue = new Queue('jobs', { connection });
  await queue.addBulk(
    ['noisy', 'quiet'].flatMap((tenant) =>
      Array(tenant === 'noisy' ? 200 : 2).fill({ name: 'job', data: { tenant } }),
    ),
  );
  const [started, finishers] = [[], []];
  const doWork = async ({ data: { tenant } }) => {
    started.push({ tenant, at: Date.now() });
    // The noisy tenant's first jobs do not end by themselves.
    if (tenant === 'noisy' && finishers.length < 2) await new Promise((resolve) => finishers.push(resolve));
  };
  const [worker, ...limiters] = await evaluate(code, '[worker, running, starts, backlog]', {
    connection,
    doWork,
  });
  stopLater(() => worker.close(true).then(() => Promise.all([queue, ...limiters].map((one) => one.close()))));
  const startsOf = (name) => started.filter(({ tenant }) => tenant === name).map(({ at }) => at);
  await until(() => startsOf('quiet').length === 2);
  expect(startsOf('noisy')).toHaveLength(2);
  const since = Date.now();
  for (const finish of finishers) finish();
  await until(() => startsOf('noisy').length >= 23);
  expect(startsOf('noisy')[22] - since).toBeGreaterThanOrEqual(2000);
  expect(await queue.getFailedCount()).toBe(0);
  // Were all delayed jobs to come back each second, there would be 200 more tries for each.
  expect(limiters[2].stats().allowed).toBeLessThan(200 + 10 * Math.ceil((Date.now() - started[0].at) / 1000));
}

/** In a process of its own, since better-auth is an ES module. */
async function betterAuth(code) {
  async function signIn(auth, address) {
    const { status, headers } = await auth.handler(
      new Request('http://127.0.0.1/api/auth/sign-in/email', {
        method: 'POST',
        headers: { 'content-type': 'application/json', 'x-forwarded-for': address },
        body: JSON.stringify({ email: 'ada@example.com', password: 'a wrong guess' }),
      }),
    );
    return [status, Number(headers.get('x-retry-after'))];
  }
  const settings = {
    baseURL: 'http://127.0.0.1',
    secret: 'a secret that is only for this test',
    emailAndPassword: { enabled: true },
    logger: { disabled: true },
    telemetry: { enabled: false },
  };
  const program = `import('better-auth').then(async ({ betterAuth }) => {
    const settings = ${JSON.stringify(settings)};
    ${code}
    const addresses = ['192.0.2.1', '192.0.2.1', '192.0.2.1', '192.0.2.1', '192.0.2.1', '192.0.2.2'];
    const answers = await Promise.all(addresses.map((address) => (${signIn})(auth, address)));
    const others = await Promise.all([0, 0].map(() => customStorage.consume('other', { window: 60, max: 1 })));
    console.log(JSON.stringify([answers.sort(), others, [...limiters.values()].map((one) => one.stats().degraded)]));
  })`;
  const [answers, others, degraded] = JSON.parse((await run(process.execPath, ['-e', program])).stdout);
  expect(answers.map(([status]) => status)).toEqual([401, 401, 401, 401, 429, 429]);
  expect(answers[5][1]).toBeGreaterThan(0);
  expect(others).toEqual([
    { allowed: true, retryAfter: null },
    { allowed: false, retryAfter: 60 },
  ]);
  expect(degraded).toEqual([0, 0]);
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
  betterAuth,
  bullmq,
  escalatingBlocks,
  loginProtection,
  openTelemetry,
  queueWorker,
  tokenBudgets,
};
