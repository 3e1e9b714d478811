const fs = require('node:fs');
const path = require('node:path');
const { TEST_MODE } = require('../../dist/store/memory/sharing');
const { client, openStream, serve, statuses } = require('../support/apps');
const { stopLater } = require('../support/cleanup');
const { serveNest } = require('../support/nest');
const { freePort, run, start } = require('../support/processes');
const { startRedis } = require('../support/redis');
const { atOnce, inTurn, root, until, verdicts } = require('../support/util');
const { FETCH_CHECKS, WAITING_CHECKS } = require('./outbound-checks');
const { HTTP_CHECKS, MIDDLEWARE_CHECKS } = require('./http-checks');
const { PLAN_CHECKS } = require('./plan-checks');
const recipes = require('./recipe-checks');
const { blocks, evaluate, PAGES, read } = require('./pages');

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
  'docs/metering.md': [
    async (code) => {
      const [admit, requests] = await evaluate(code, '[admit, requests]');
      expect(verdicts(await inTurn(3, () => admit('key', 'org', 40_000)))).toEqual([true, true, false]);
      expect((await requests.peek('key')).count).toBe(2);
    },
    async (code) => {
      const [isSettled, tokens] = await evaluate(code, '[isSettled, tokens]');
      expect([isSettled, (await tokens.peek('ada')).count]).toEqual([true, 1850]);
    },
  ],
  'docs/bucket.md': [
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
  ],
  'docs/fetch.md': FETCH_CHECKS,
  'docs/waiting.md': WAITING_CHECKS,
  'docs/plans.md': PLAN_CHECKS,
  'docs/quotas.md': [
    async (code) => {
      expect(await evaluate(code, '[decision, usage]')).toMatchObject([
        { allowed: true, degraded: false },
        { count: 3, remaining: 249_997 },
      ]);
    },
  ],
  'docs/overrides.md': [
    async (code) => {
      const api = await evaluate(code, 'api');
      stopLater(() => api.close());
      expect(await api.consume('acme')).toMatchObject({ limit: 1000, degraded: false });
    },
  ],
  'docs/prefetching.md': [
    async (code) => {
      const limiter = await evaluate(code, 'limiter');
      stopLater(() => limiter.close());
      expect((await inTurn(500, () => limiter.consume('a'))).at(-1).remaining).toBe(99_500);
      expect((await server.commandStats('evalsha')).calls).toBeLessThan(250);
    },
  ],
  'docs/api.md': [
    async (code) => {
      const limiters = await evaluate(code, '[perMinute, layered]');
      expect(await Promise.all(limiters.map(async (one) => (await one.consume('a')).remaining))).toEqual([
        99, 9,
      ]);
    },
  ],
  'docs/recipes.md': [
    recipes.loginProtection,
    recipes.escalatingBlocks,
    recipes.tokenBudgets,
    recipes.queueWorker,
    recipes.bullmq,
    recipes.betterAuth,
    recipes.openTelemetry,
  ],
  'docs/testing.md': [
    async function setUp(code) {
      stopLater(() => Reflect.deleteProperty(globalThis, TEST_MODE));
      const beforeEach = jest.fn();
      const limiter = await evaluate(code, "new (require('sliding-limiter'))(1, 60)", { beforeEach });
      const twice = async () => verdicts(await inTurn(2, () => limiter.consume('a')));
      const first = await twice();
      beforeEach.mock.calls[0][0]();
      expect([first, await twice(), await server.client.dbsize()]).toEqual([[true, false], [true, false], 0]);
    },
    async function withFakeTimers(code) {
      stopLater(() => Reflect.deleteProperty(globalThis, TEST_MODE));
      require('sliding-limiter/testing').useMemory();
      let body;
      await evaluate(code, '0', { jest, expect, test: (...args) => ([, body] = args) });
      await body();
    },
  ],
  'docs/concurrency.md': [
    async (code) => {
      const [stream, streams] = await evaluate(code, '[stream, streams]');
      stopLater(() => streams.close());
      const results = await atOnce(6, () => stream('ada', async ({ aborted }) => aborted));
      expect([results, streams.stats().held]).toEqual([[...Array(5).fill(false), 'busy'], 0]);
    },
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
  ],
  'docs/http.md': HTTP_CHECKS,
  'docs/middleware.md': MIDDLEWARE_CHECKS,
  'docs/express.md': [
    async (code) => {
      const ask = await serve(await evaluate(code, 'app'));
      expect(await threeTimes(ask, '/search')).toEqual([200, 200, 429]);
      expect(JSON.parse((await ask('/search')).text).retryAfterMs).toBeGreaterThan(0);
    },
  ],
  'docs/fastify.md': [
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
  ],
  'docs/hono.md': [
    async (code) => {
      const app = await evaluate(code, 'app');
      const ask = (key) => app.request('/', { headers: { 'x-api-key': key } });
      expect(await threeTimes(ask, 'a')).toEqual([200, 200, 429]);
      expect(await (await ask('b')).text()).toBe('{"left":1}');
    },
  ],
  'docs/nestjs.md': [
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
  ],
  'docs/express-rate-limit.md': [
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
  ],
  'docs/migration.md': [
    async (code) => {
      await server.client.zadd('rate_limit:ada', Date.now(), 'old');
      expect(await evaluate(code, '[allowed, count]')).toEqual([true, 2]);
    },
  ],
  'docs/clients.md': [
    async (code) => {
      const [redis, limiter] = await evaluate(code, '[redis, limiter]');
      stopLater(() => redis.disconnect());
      await limiter.ready();
      expect(await limiter.consume('a')).toMatchObject({ remaining: 99, degraded: false });
    },
  ],
  'docs/install.md': [
    async (code) => {
      expect(await evaluate(code, "limiter.isAllowed('a')")).toEqual({ allowed: true, count: 1 });
    },
  ],
};

describe.each(PAGES)('%s', (page) => {
  for (const [index, code] of blocks(page).entries())
    test(`block ${index + 1}`, () => CHECKS[page][index](code));

  test('its links lead somewhere', () => {
    const anchors = (file) =>
      Array.from(read(file).matchAll(/^#+ (.*)/gm), ([, title]) =>
        title
          .toLowerCase()
          .replace(/[^\w -]/g, '')
          .replaceAll(' ', '-'),
      );
    const isBroken = ([, target, anchor]) => {
      const file = target ? path.join(path.dirname(page), target) : page;
      return !fs.existsSync(path.join(root, file)) || (anchor && !anchors(file).includes(anchor));
    };
    expect(
      [...read(page).matchAll(/\]\(([^):#]*)#?([^):]*)\)/g)].filter(isBroken).map(([link]) => link),
    ).toEqual([]);
  });
});
