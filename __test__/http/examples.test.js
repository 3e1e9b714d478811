const { once } = require('node:events');
const fs = require('node:fs');
const http = require('node:http');
const path = require('node:path');
const { countOf, open: openPermits } = require('../concurrency/support');
const { periodAround } = require('../quota/periods');
const { openQuota } = require('../quota/support');
const { statuses } = require('../support/apps');
const { startExample } = require('../support/examples');
const { startRedis, stoppedRedis } = require('../support/redis');
const { open, PATIENT } = require('../support/stores');
const { inTurn, root, tempFolder, until } = require('../support/util');

/** The Express example, in an app that has this version of Express installed. */
function expressExample(version) {
  const folder = tempFolder();
  fs.mkdirSync(path.join(folder, 'node_modules'));
  fs.symlinkSync(root, path.join(folder, 'node_modules/sliding-limiter'));
  fs.symlinkSync(path.join(root, 'node_modules', version), path.join(folder, 'node_modules/express'));
  fs.copyFileSync(path.join(root, 'examples/express.js'), path.join(folder, 'app.js'));
  return path.join(folder, 'app.js');
}

describe.each(['express4', 'express'])('the Express example on %s', (version) => {
  test.each([
    ['with Redis', startRedis, 0],
    ['without', stoppedRedis, 1],
  ])('answers seven quick requests %s', async (_, makeServer, warningCount) => {
    const { app, ask } = await startExample(expressExample(version), await makeServer());
    const responses = await inTurn(7, () => ask('/api/resource?user=ada'));
    expect(statuses(responses)).toEqual([200, 200, 200, 200, 200, 429, 429]);
    expect(responses.map(({ text }) => JSON.parse(text).currentCount)).toEqual([1, 2, 3, 4, 5, 6, 7]);
    await app.kill();
    expect(app.stderr.match(/limiting per process/g) ?? []).toHaveLength(warningCount);
  });

  test('answers a user that is an object or a list', async () => {
    const { ask } = await startExample(expressExample(version), await startRedis());
    const queries = ['user[toString]=1', 'user=a&user=b', 'user[0][toString]=1', 'user=%ff%00'];
    expect(statuses(await inTurn(4, (index) => ask(`/api/resource?${queries[index]}`)))).toEqual([
      200, 200, 200, 200,
    ]);
  });
});

test('the Fastify example', async () => {
  const { ask } = await startExample('examples/fastify.js', await startRedis());
  expect(statuses(await inTurn(4, () => ask('/search')))).toEqual([200, 200, 200, 429]);
  expect((await ask('/')).headers.ratelimit).toBe('"100-in-60s";r=99;t=60');
  expect((await ask('/health')).headers.ratelimit).toBeUndefined();
});

test('the multi-tenant example has plans, login protection and metrics', async () => {
  const server = await startRedis();
  const { ask } = await startExample('examples/multi-tenant.js', server);
  const report = (key) => ask('/api/report', { headers: { 'x-api-key': key } });
  expect(statuses(await inTurn(4, () => report('demo-free')))).toEqual([200, 200, 200, 429]);
  expect(JSON.parse((await inTurn(4, () => report('demo-pro')))[3].text)).toEqual({
    plan: 'pro',
    leftToday: 99_996,
  });
  expect((await report('stranger')).status).toBe(401);

  const headers = { 'content-type': 'application/json' };
  const login = (password, user = 'demo') =>
    ask('/login', { method: 'POST', headers, body: JSON.stringify({ user, password }) });
  expect(statuses(await inTurn(7, () => login('demo')))).toEqual(Array(7).fill(200));
  const spellings = ['demo', 'Demo', ' demo', 'DEMO\t', 'ｄｅｍｏ'];
  const guesses = await inTurn(30, (index) => login('guess', spellings[index % 5]));
  expect(statuses(guesses)).toEqual([...Array(5).fill(401), ...Array(25).fill(429)]);
  expect((await login('demo', ['demo'])).status).toBe(401);

  const metrics = async () => (await ask('/metrics')).text;
  expect(await metrics()).toContain('rate_limit_calls_total{limiter="api",outcome="allowed"} 7\n');
  await server.kill();
  await report('demo-pro');
  expect(await metrics()).toContain('rate_limit_calls_total{limiter="api",outcome="degraded"} 1\n');
  expect(await metrics()).toContain('rate_limit_outage{limiter="api"} 1\n');
  await server.start();
  await until(async () => (await metrics()).includes('rate_limit_outage{limiter="api"} 0\n'));
});

describe('the gateway example', () => {
  let [ask, requests, tokens, budget, streams] = [];
  beforeEach(async () => {
    const server = await startRedis();
    ({ ask } = await startExample('examples/gateway.js', server));
    const named = (name) => ({ name, redis: server.url, denyCacheMs: 0, ...PATIENT });
    requests = open(60, 60, named('requests'));
    tokens = open(10_000, 60, named('tokens'));
    budget = open(1e6, 86_400, named('budget'));
    streams = openPermits(5, { name: 'streams', redis: server.url, ...PATIENT });
  });

  const PROMPT_OF_TEN_TOKENS = 'four'.repeat(10);
  const call = (user, maxTokens) => ({
    method: 'POST',
    headers: { 'content-type': 'application/json', 'x-api-key': `demo-${user}` },
    body: JSON.stringify({ prompt: PROMPT_OF_TEN_TOKENS, maxTokens }),
  });
  const chat = (user, maxTokens) => ask('/chat', call(user, maxTokens));
  const used = async (limiter, id) => (await limiter.peek(id)).count;

  async function startLongChat(user) {
    const { body, ...options } = call(user, 4096);
    const request = http.request(`http://127.0.0.1:${ask.port}/chat`, { agent: false, ...options });
    request.on('error', () => {}).end(body);
    return (await once(request, 'response'))[0].resume();
  }

  test('refuses strangers and bad calls', async () => {
    expect(statuses([await chat('eve', 1), await chat('ada', 4097)])).toEqual([401, 400]);
  });

  test('records an overrun, and the exhausted organisation then causes no charge on a key', async () => {
    await budget.consume('acme', { cost: 1e6 - 10 });
    expect(await chat('ada', 3)).toMatchObject({ status: 200, text: 'word word word ' });
    await until(async () => (await used(budget, 'acme')) === 1e6 + 3 && (await used(tokens, 'ada')) === 13);

    expect((await chat('bob', 3)).status).toBe(429);
    expect([await used(requests, 'ada'), await used(requests, 'bob'), await used(tokens, 'bob')]).toEqual([
      1, 0, 0,
    ]);
  });

  test('refuses a sixth stream for free, and a hang-up frees a slot and is settled', async () => {
    const responses = await inTurn(6, () => startLongChat('ada'));
    expect(responses.map(({ statusCode }) => statusCode)).toEqual([200, 200, 200, 200, 200, 429]);
    expect([await used(requests, 'ada'), await used(tokens, 'ada')]).toEqual([5, 50]);
    expect((await chat('bob', 1)).status).toBe(200);

    responses[0].destroy();
    await until(async () => (await countOf(streams, 'ada')) === 4 && (await used(tokens, 'ada')) > 50);
    expect((await chat('ada', 1)).status).toBe(200);
  });
});

describe('the SaaS example', () => {
  let [app, ask, calls] = [];
  const ADA = { timeZone: 'Europe/London', anchor: '2026-01-31T10:00:00Z' };
  const as = (user, route) => ask(route, { headers: { 'x-api-key': `demo-${user}` } });
  const search = async (times, user = 'ada') => statuses(await inTurn(times, () => as(user, '/search')));
  const usage = async () => JSON.parse((await as('ada', '/usage')).text);
  const bill = (event, secret = 'secret') =>
    ask('/billing', {
      method: 'POST',
      headers: { 'content-type': 'application/json', 'x-billing-secret': secret },
      body: JSON.stringify({ id: 'event-1', customer: 'ada', ...event }),
    });
  beforeEach(async () => {
    const server = await startRedis();
    ({ app, ask } = await startExample('examples/saas.js', server, { BILLING_SECRET: 'secret' }));
    calls = openQuota(100, 'month', { ...PATIENT, ...ADA, name: 'calls', redis: server.url });
  });

  test("limits bursts by the plan, at no cost to the quota, and shows the customer's month", async () => {
    expect([(await search(12)).indexOf(429), (await search(12, 'bob')).indexOf(429)]).toEqual([10, -1]);
    const [periodStart, periodEnd] = periodAround(Date.now(), 'month', {
      ...ADA,
      anchor: Date.parse(ADA.anchor),
    }).map((time) => new Date(time).toISOString());
    expect(await usage()).toMatchObject({ limit: 100, count: 10, remaining: 90, periodStart, periodEnd });
    expect((await as('eve', '/usage')).status).toBe(401);
  });

  test('mails once at 80%, and ends by itself when told to', async () => {
    await calls.setUsage('ada', 78);
    await search(5);
    app.child.kill('SIGTERM');
    expect(await app.ended).toEqual([0, null]);
    expect(app.stdout.match(/Mail.*/g)).toEqual(['Mail to ada: 80 of 100 calls are used']);
  });

  test('denies until the billing day, and lets a top-up count once and an upgrade at once', async () => {
    await calls.setUsage('ada', 100);
    const { status, headers } = await as('ada', '/search');
    const retryAt = Date.now() + 1000 * headers['retry-after'];
    expect([status, Math.abs(retryAt - Date.parse((await usage()).periodEnd)) < 30_000]).toEqual([429, true]);

    expect((await bill({ credits: 50 }, 'guess')).status).toBe(401);
    expect(statuses(await inTurn(2, () => bill({ credits: 2 })))).toEqual([204, 204]);
    expect(await search(3)).toEqual([200, 200, 429]);
    await bill({ id: 'event-2', plan: 'business' });
    expect([await search(1), await usage()]).toMatchObject([[200], { limit: 1_000_000, count: 103 }]);
  });
});
