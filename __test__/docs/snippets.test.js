const { TEST_MODE } = require('../../dist/store/memory/sharing');
const { client, openStream, serve, statuses } = require('../support/apps');
const { stopLater } = require('../support/cleanup');
const { serveNest } = require('../support/nest');
const { freePort, run, start } = require('../support/processes');
const { startRedis } = require('../support/redis');
const { atOnce, inTurn, until, verdicts } = require('../support/util');
const { VENDOR_CHECKS, WAITING_CHECKS } = require('./outbound-checks');
const { API_CHECKS, changeOfWindow, loginServer, startWatchAndStop, testOfAnApp } = require('./guide-checks');
const { HTTP_CHECKS, onLambda, severalLimits } = require('./http-checks');
const { PLAN_CHECKS, planInFastify } = require('./plan-checks');
const recipes = require('./recipe-checks');
const { blocks, evaluate, PAGES } = require('./pages');

let server;
beforeEach(async () => {
  server = await startRedis();
  jest.replaceProperty(process.env, 'REDIS_URL', server.url);
});

const threeTimes = async (ask, ...request) => statuses(await inTurn(3, () => ask(...request)));

/** For each page, a check of each of its JavaScript blocks. */
const CHECKS = {
  'README.md': [
    async (code) => {
      const port = await freePort();
      start(process.execPath, ['-e', code.replace('3000', `${port}, '127.0.0.1'`)]);
      const ask = client(port);
      expect((await until(() => ask().catch(() => false))).text).toBe('4 left');
      expect(statuses(await inTurn(5, () => ask()))).toEqual([200, 200, 200, 200, 429]);
    },
    async (code) => {
      const { stdout, stderr } = await run(process.execPath, ['-e', code], { env: { FORCE_COLOR: '0' } });
      expect([stdout, stderr]).toEqual(['true 4 0\n', '']);
    },
  ],
  'docs/install.md': [
    async (code) => {
      expect(await evaluate(code, "limiter.isAllowed('a')")).toEqual({ allowed: true, count: 1 });
    },
  ],
  'docs/guide/protect-an-api.md': API_CHECKS,
  'docs/guide/protect-a-login.md': [recipes.loginProtection, loginServer],
  'docs/guide/sell-a-plan.md': PLAN_CHECKS,
  'docs/guide/call-a-vendor.md': VENDOR_CHECKS,
  'docs/guide/test.md': [
    async function setUp(code) {
      stopLater(() => Reflect.deleteProperty(globalThis, TEST_MODE));
      const beforeEach = jest.fn();
      const limiter = await evaluate(code, "new (require('sliding-limiter'))(1, 60)", { beforeEach });
      const twice = async () => verdicts(await inTurn(2, () => limiter.consume('a')));
      const first = await twice();
      beforeEach.mock.calls[0][0]();
      expect([first, await twice(), await server.client.dbsize()]).toEqual([[true, false], [true, false], 0]);
    },
    testOfAnApp,
    async function withFakeTimers(code) {
      stopLater(() => Reflect.deleteProperty(globalThis, TEST_MODE));
      require('sliding-limiter/testing').useMemory();
      let body;
      await evaluate(code, '0', { jest, expect, test: (...args) => ([, body] = args) });
      await body();
    },
  ],
  'docs/guide/deploy-and-operate.md': [(code) => startWatchAndStop(code, server), changeOfWindow],
  'docs/reference/limiter.md': [
    async (code) => {
      const limiters = await evaluate(code, '[perMinute, layered]');
      expect(await Promise.all(limiters.map(async (one) => (await one.consume('a')).remaining))).toEqual([
        99, 9,
      ]);
    },
    recipes.escalatingBlocks,
    async (code) => {
      const api = await evaluate(code, 'api');
      stopLater(() => api.close());
      expect(await api.consume('acme')).toMatchObject({ limit: 1000, degraded: false });
    },
    async (code) => {
      const limiter = await evaluate(code, 'limiter');
      stopLater(() => limiter.close());
      expect((await inTurn(500, () => limiter.consume('a'))).at(-1).remaining).toBe(99_500);
      expect((await server.commandStats('evalsha')).calls).toBeLessThan(250);
    },
  ],
  'docs/reference/rules.md': [
    async (code) => {
      const limiter = await evaluate(code, 'limiter');
      stopLater(() => limiter.close());
      expect(await limiter.consume('a', { cost: 50 })).toMatchObject({ allowed: true, remaining: 0 });
      expect((await limiter.consume('a', { cost: 51 })).retryAfterMs).toBe(Number.POSITIVE_INFINITY);
    },
    async (code) => {
      const app = require('express')();
      await evaluate(code, 'app', { app });
      app.get('/', (req, res) => res.json(req.rateLimit.remaining));
      const { text, headers } = await (await serve(app))();
      expect([text, headers['ratelimit-policy']]).toEqual(['49', expect.stringContaining('q=10;w=1')]);
    },
    async (code) => {
      expect(await evaluate(code, '[decision, usage]')).toMatchObject([
        { allowed: true, degraded: false },
        { count: 3, remaining: 249_997 },
      ]);
    },
    async (code) => {
      const [stream, streams] = await evaluate(code, '[stream, streams]');
      stopLater(() => streams.close());
      const results = await atOnce(6, () => stream('ada', async ({ aborted }) => aborted));
      expect([results, streams.stats().held]).toEqual([[...Array(5).fill(false), 'busy'], 0]);
    },
  ],
  'docs/reference/metering.md': [
    async (code) => {
      const [admit, requests] = await evaluate(code, '[admit, requests]');
      expect(verdicts(await inTurn(3, () => admit('key', 'org', 40_000)))).toEqual([true, true, false]);
      expect((await requests.peek('key')).count).toBe(2);
    },
    recipes.tokenBudgets,
    async (code) => {
      const [isSettled, tokens] = await evaluate(code, '[isSettled, tokens]');
      expect([isSettled, (await tokens.peek('ada')).count]).toEqual([true, 1850]);
    },
    recipes.queueWorker,
  ],
  'docs/reference/middleware.md': [
    async (code) => {
      const ask = await serve(await evaluate(code, 'app'));
      expect(await threeTimes(ask, '/search')).toEqual([200, 200, 429]);
      expect(JSON.parse((await ask('/search')).text).retryAfterMs).toBeGreaterThan(0);
    },
    async (code) => {
      // In a list, since awaiting the app itself would start it.
      const [app] = await evaluate(code, '[app]');
      stopLater(() => app.close());
      await app.ready();
      const ask = await serve(app.server);
      expect(await threeTimes(ask, '/search')).toEqual([200, 200, 429]);
      expect(statuses([await ask('/report'), await ask('/health')])).toEqual([200, 200]);
      expect((await ask('/')).text).toBe('{"left":89}');
    },
    planInFastify,
    async (code) => {
      const app = await evaluate(code, 'app');
      const ask = (key) => app.request('/', { headers: { 'x-api-key': key } });
      expect(await threeTimes(ask, 'a')).toEqual([200, 200, 429]);
      expect(await (await ask('b')).text()).toBe('{"left":1}');
    },
    severalLimits,
    async function middleware(code) {
      const app = require('express')().use((req, _res, next) => {
        req.user = { id: 'ada' };
        next();
      });
      const sendReport = (res, signal) => signal.aborted || res.flushHeaders();
      const reports = await evaluate(code, 'reports', { app, sendReport });
      stopLater(() => reports.close());
      const ask = await serve(app);
      expect(await inTurn(3, () => openStream(ask, '/report').started)).toEqual([200, 200, 429]);
    },
    onLambda,
  ],
  'docs/reference/integrations.md': [
    ...HTTP_CHECKS,
    async (code) => {
      const { ask } = await serveNest(await evaluate(code, 'throttling'));
      expect(await threeTimes(ask)).toEqual([200, 200, 429]);
    },
    async function subnets(code) {
      const getTracker = await evaluate(code, 'getTracker');
      expect(['2001:db8::1', '2001:db8::2', undefined].map((ip) => getTracker({ ip }))).toEqual([
        '2001:db8::/56',
        '2001:db8::/56',
        undefined,
      ]);
    },
    async (code) => {
      const ask = await serve(require('express')().use(await evaluate(code, 'limit'), (_, res) => res.end()));
      expect(await threeTimes(ask)).toEqual([200, 200, 429]);
    },
    async function slowDown(code) {
      const app = require('express')().use(await evaluate(code, 'slow'), (req, res) =>
        res.json(req.slowDown.delay),
      );
      const ask = await serve(app);
      expect(await inTurn(4, async () => (await ask()).text)).toEqual(['0', '0', '100', '200']);
    },
    recipes.betterAuth,
    recipes.bullmq,
  ],
  'docs/reference/waiting.md': WAITING_CHECKS,
  'docs/reference/redis.md': [
    async (code) => {
      const [redis, limiter] = await evaluate(code, '[redis, limiter]');
      stopLater(() => redis.disconnect());
      await limiter.ready();
      expect(await limiter.consume('a')).toMatchObject({ remaining: 99, degraded: false });
    },
  ],
  'docs/reference/outages.md': [recipes.openTelemetry],
  'docs/reference/switching.md': [
    async (code) => {
      await server.client.zadd('rate_limit:ada', Date.now(), 'old');
      expect(await evaluate(code, '[allowed, count]')).toEqual([true, 2]);
    },
  ],
};

test('each block has a check, and each check a block', () => {
  const counts = (pages, listOf) =>
    Object.fromEntries(pages.map((page) => [page, listOf(page).length]).filter(([, count]) => count > 0));
  expect(counts(Object.keys(CHECKS), (page) => CHECKS[page])).toEqual(counts(PAGES, blocks));
});

describe.each(PAGES)('%s', (page) => {
  for (const [index, code] of blocks(page).entries())
    test(`block ${index + 1}`, () => CHECKS[page][index](code));
});
