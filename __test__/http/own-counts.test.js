// Which middlewares share a count: those of one name, on Redis and in memory alike, and never a dry run.

const express = require('express');
const { Hono } = require('hono');
const { getRequestListener } = require('@hono/node-server');
const forExpress = require('sliding-limiter/express');
const { SlidingStore } = require('sliding-limiter/express-rate-limit');
const forFastify = require('sliding-limiter/fastify');
const forHono = require('sliding-limiter/hono');
const { FRAMEWORKS, serve, statuses } = require('../support/apps');
const { stopLater } = require('../support/cleanup');
const { connect } = require('../support/clients');
const { inProcess } = require('../support/processes');
const { startRedis } = require('../support/redis');
const { open, PATIENT } = require('../support/stores');
const { atOnce, inTurn, until } = require('../support/util');

const THREE = { limit: 3, windowInSeconds: 60 };
const PATHS = ['/a', '/b'];

let server;
beforeEach(async () => {
  server = await startRedis();
});
const onRedis = (options) => ({ redis: server.url, ...PATIENT, ...options });
const STORES = { Redis: onRedis, memory: (options) => ({ store: 'memory', ...options }) };

function closing(middleware) {
  stopLater(middleware.close);
  return middleware;
}

/** Each makes an app with a middleware of its own on each path. `kind` is the function that makes those. */
const APPS = {
  Express(options, handle = () => {}, kind = 'rateLimit') {
    const app = express();
    for (const path of PATHS) {
      const limit = closing(forExpress[kind](options));
      app.use(
        path,
        express().use(limit, async (_, res) => res.send(await handle())),
      );
    }
    return serve(app);
  },
  async Fastify(options, handle = () => {}, kind = 'rateLimit') {
    const app = require('fastify')({ forceCloseConnections: true });
    stopLater(() => app.close());
    for (const path of PATHS) {
      app.register(async (scope) => {
        if (kind === 'rateLimit') await scope.register(forFastify, options);
        else scope.addHook('onRequest', closing(forFastify[kind](options)));
        scope.get(path, async () => (await handle()) ?? '');
      });
    }
    await app.ready();
    return serve(app.server);
  },
  Hono(options, handle = () => {}, kind = 'rateLimit') {
    const app = new Hono();
    for (const path of PATHS)
      app.get(path, closing(forHono[kind](options)), async (c) => c.json(await handle()));
    return serve(getRequestListener(app.fetch));
  },
};

const fourOfEach = async (ask) => statuses(await inTurn(8, (index) => ask(PATHS[index >> 2])));
const APART = [200, 200, 200, 429, 200, 200, 200, 429];
const SHARED = [200, 200, 200, 429, 429, 429, 429, 429];

describe.each(Object.keys(APPS))('%s', (name) => {
  describe.each(Object.keys(STORES))('in %s', (store) => {
    test.each([
      [undefined, APART],
      ['login', SHARED],
    ])('two rate limits named %p', async (given, expected) => {
      const ask = await APPS[name](STORES[store]({ ...THREE, name: given }));
      expect([await fourOfEach(ask), warnings()]).toEqual([expected, []]);
      expect((await ask('/b')).headers['ratelimit-policy']).toBe(`"${given ?? '3-in-60s'}";q=3;w=60`);
    });

    test.each([
      [undefined, 200],
      ['exports', 429],
    ])('two concurrency limits named %p', async (given, expected) => {
      let finish;
      const handle = jest.fn().mockReturnValueOnce(
        new Promise((resolve) => {
          finish = resolve;
        }),
      );
      const ask = await APPS[name](STORES[store]({ limit: 1, name: given }), handle, 'concurrencyLimit');
      const first = ask('/a');
      await until(() => handle.mock.calls.length === 1);
      expect(statuses([await ask('/a'), await ask('/b')])).toEqual([429, expected]);
      finish();
      await first;
    });
  });

  test('in memory, another app has counts of its own', async () => {
    const apps = await inTurn(2, () => APPS[name](STORES.memory({ ...THREE, name: 'login' })));
    expect(await inTurn(2, (index) => fourOfEach(apps[index]))).toEqual([SHARED, SHARED]);
  });

  test('a dry run counts apart from a live limit of its name, wherever that is', async () => {
    const redis = await connect('ioredis', server.url);
    const dry = onRedis({ ...THREE, redis, name: 'api', dryRun: true, blockInSeconds: 60 });
    const ask = await FRAMEWORKS[name === 'Express' ? 'Express 5' : name].start(
      [dry, { limiter: open(10, 60, onRedis({ name: 'api' })) }],
      () => 200,
    );
    expect(statuses(await inTurn(11, () => ask()))).toEqual([...Array(10).fill(200), 429]);
    expect(await server.client.keys('sl:dry-run:*')).toEqual(['sl:dry-run:v1:api:60000:127.0.0.1']);
  });
});

test('every process numbers them alike, and the first has the plain keys', async () => {
  const startApp = async (_, { options, order }) => {
    const { rateLimit } = require('sliding-limiter/hono');
    const app = new (require('hono').Hono)();
    for await (const path of ['a', 'b'])
      app.get(path, rateLimit({ ...options, key: () => path }), (c) => c.text(''));
    for (const path of order) await app.request(path);
    return order;
  };
  for (const order of [
    ['/a', '/b'],
    ['/b', '/b', '/a'],
  ])
    await inProcess(startApp, { options: onRedis(THREE), order });
  const countOf = async (id, name) => (await open(3, 60, onRedis({ name })).peek(id)).count;
  expect([await countOf('a'), await countOf('b', '3/60000#2'), await server.client.dbsize()]).toEqual([
    2, 3, 2,
  ]);
});

test('in memory, a block that was set before the first request holds', async () => {
  const limits = PATHS.map(() => forExpress.rateLimit(STORES.memory({ ...THREE, name: 'login' })));
  await limits[1].limiter.block('127.0.0.1', 600);
  const ask = await serve(
    express()
      .use('/a', limits[0])
      .use('/b', limits[1])
      .use((_, res) => res.end()),
  );
  expect(statuses([await ask('/a'), await ask('/b')])).toEqual([200, 429]);
});

test('a second app in this process numbers them alike', async () => {
  await fourOfEach(await APPS.Express(onRedis(THREE)));
  await server.client.flushall();
  expect(await fourOfEach(await APPS.Express(onRedis(THREE)))).toEqual(APART);
});

test('they are numbered by database, however it is spelled, and from 1 once all are closed', async () => {
  const { host, port } = server;
  const clients = [await connect('ioredis', server.url), await connect('node-redis', server.url)];
  const spellings = [server.url, { host, port, db: 1 }, `localhost:${port}`, ...clients];
  const made = spellings.map((redis) => forExpress.rateLimit({ ...THREE, redis }));
  expect(made.map(({ limiter }) => limiter.name.slice(7))).toEqual(['', '', '#2', '#3', '#4']);
  await Promise.all(made.map(({ limiter }) => limiter.close()));
  expect(closing(forExpress.rateLimit(onRedis(THREE))).limiter.name).toBe('3/60000');
});

test('two unnamed stores of express-rate-limit count apart', async () => {
  const app = express();
  for (const path of PATHS) {
    const store = new SlidingStore(onRedis());
    stopLater(() => store.shutdown());
    app.get(path, require('express-rate-limit').rateLimit({ limit: 3, store }), (_, res) => res.end());
  }
  expect(await fourOfEach(await serve(app))).toEqual(APART);
});

describe('one that is made for each request still limits', () => {
  const make = (options) => closing(forExpress.rateLimit(onRedis({ ...THREE, ...options })));
  const passed = (responses) => statuses(responses).filter((status) => status === 200).length;

  test.each([
    ['and used at once', (req, res, next) => make({ key: async () => 'a' })(req, res, next), atOnce],
    [
      'for its limiter alone',
      async (_, res, next) => ((await make().limiter.consume('a')).allowed ? next() : res.sendStatus(429)),
      inTurn,
    ],
  ])('%s', async (_, middleware, run) => {
    const ask = await serve(express().use(middleware, (_req, res) => res.end()));
    expect(passed(await run(12, () => ask()))).toBe(3);
    expect(warnings()).toMatchObject([{ code: 'SHARED_COUNT' }]);
  });

  test.each([false, true])('in a cold process that uses it later, with closing %p', async (closes) => {
    const burstTwice = async (_, { options, closes }) => {
      const app = require('express')().use(async (req, res, next) => {
        const limit = require('sliding-limiter/express').rateLimit(options);
        if (closes) res.on('close', limit.close);
        setTimeout(limit, 100, req, res, next);
      });
      require('sliding-limiter/express');
      const listener = app.use((_req, res) => res.end()).listen(0, '127.0.0.1');
      await require('node:events').once(listener, 'listening');
      const ask = async () => (await fetch(`http://127.0.0.1:${listener.address().port}`)).status;
      const burst = () => Promise.all(Array.from({ length: 10 }, ask));
      const all = [...(await burst()), ...(await burst())];
      listener.close().closeAllConnections();
      return all.filter((status) => status === 200).length;
    };
    expect((await inProcess(burstTwice, { options: onRedis(THREE), closes })).result).toBe(3);
  });

  test('with its whole app, also between requests that meet no limit', async () => {
    const app = (req, res) =>
      express()
        .get('/a', make(), () => res.end())
        .get('/b', make(), () => res.end())(req, res);
    const ask = await serve(app);
    await ask('/a');
    const withDetour = async (index) => (await ask('/health')) && ask(PATHS[index % 2]);
    expect(passed(await inTurn(12, withDetour))).toBe(5);
  });
});

describe('Fastify routes', () => {
  async function startRoutes(options, configs) {
    const app = require('fastify')();
    stopLater(() => app.close());
    await app.register(forFastify, options);
    for (const [index, rateLimit] of configs.entries())
      app.get(PATHS[index], { config: { rateLimit } }, async () => '');
    await app.ready();
    return serve(app.server);
  }

  test.each(Object.keys(STORES))('of one name share a count in %s', async (store) => {
    const configs = PATHS.map(() => ({ ...THREE, name: 'login' }));
    expect(await fourOfEach(await startRoutes(STORES[store](), configs))).toEqual(SHARED);
  });

  test.each(Object.keys(STORES))(
    "with a dry run leave the global limit's count alone in %s",
    async (store) => {
      const ask = await startRoutes(STORES[store]({ ...THREE, name: 'api' }), [
        { dryRun: true, cost: () => 3 },
        undefined,
      ]);
      expect(await fourOfEach(ask)).toEqual([...Array(7).fill(200), 429]);
    },
  );
});

test("two on the zset layout keep other code's keys, and get a warning", () => {
  const names = PATHS.map(
    () => closing(forExpress.rateLimit(onRedis({ ...THREE, layout: 'zset' }))).limiter.name,
  );
  expect([names, warnings()]).toMatchObject([['3/60000', '3/60000'], [{ code: 'SHARED_COUNT' }]]);
});
