// concurrencyLimit: a permit is held for as long as its response lasts, and no longer.

const { once } = require('node:events');
const net = require('node:net');
const { pipeline, Readable } = require('node:stream');
const { createAdaptorServer, upgradeWebSocket } = require('@hono/node-server');
const fastify = require('fastify');
const { Hono } = require('hono');
const { WebSocket, WebSocketServer } = require('ws');
const { concurrencyLimit } = require('sliding-limiter/express');
const { concurrencyLimit: forFastify } = require('sliding-limiter/fastify');
const { concurrencyLimit: forHono } = require('sliding-limiter/hono');
const { countOf, loss, open } = require('../concurrency/support');
const { FRAMEWORKS, openStream, serve, statuses, WIRES } = require('../support/apps');
const { stopLater } = require('../support/cleanup');
const { startRedis, stoppedRedis } = require('../support/redis');
const { open: openRateLimiter, strictRedis } = require('../support/stores');
const { inTurn, sleep, until } = require('../support/util');

const CLIENT = '127.0.0.1';
const IN_MEMORY = { store: 'memory' };
const isFreed = (limiter) => until(async () => (await countOf(limiter, CLIENT)) === 0, 10_000);
const hasLeft = ({ stream, socket }) => (stream ?? socket).destroyed;

let server;
beforeAll(async () => {
  server = await startRedis();
});

describe.each(['in memory', 'on Redis'])('%s', (store) => {
  describe.each(WIRES)('%s %j', (name, wire) => {
    let limiter;
    beforeEach(() => {
      limiter = open(2, store === 'on Redis' ? strictRedis(server.url) : IN_MEMORY);
    });
    const start = (handle, { limits = [], ...settings } = {}) =>
      FRAMEWORKS[name].start(limits, handle, { concurrency: [{ limiter }], ...wire, ...settings });

    test.each(['end', 'fail', 'hangUp'])('a stream holds its permit until its %s', async (ending) => {
      // Hono's server logs a body that fails.
      jest.spyOn(console, 'error').mockImplementation(() => {});
      const app = await start();
      const streams = [openStream(app), openStream(app)];
      expect(await Promise.all(streams.map(({ started }) => started))).toEqual([200, 200]);
      expect(await openStream(app).started).toBe(429);
      streams[0][ending]();
      await until(async () => (await countOf(limiter, CLIENT)) === 1);
      expect(await inTurn(2, () => openStream(app).started)).toEqual([200, 429]);
    });

    test.each([
      [200, () => 200, []],
      [500, () => Promise.reject(new Error('bug')), []],
      [429, () => 200, [{ limit: 0, windowInSeconds: 60, ...IN_MEMORY }]],
    ])('an answer of %i frees it', async (status, handle, limits) => {
      expect(await openStream(await start(handle, { limits }), '/').started).toBe(status);
      await isFreed(limiter);
      expect(limiter.stats().allowed).toBe(1);
    });

    test('a hang-up aborts its signal, and it stays until the handler has ended', async () => {
      const handlers = [];
      const handle = (...args) => new Promise((end) => handlers.push({ end, permit: args[3].permit }));
      const app = await start(handle);
      for (const index of [0, 1]) {
        const { hangUp } = openStream(app, '/');
        await until(() => handlers[index]);
        hangUp();
        expect(await loss(handlers[index].permit)).toBe('the client has hung up');
      }
      expect(await openStream(app, '/').started).toBe(429);
      handlers[0].end(200);
      await until(async () => (await countOf(limiter, CLIENT)) === 1, 5000);
      await handlers[1].permit.release();
      expect([await countOf(limiter, CLIENT), limiter.stats().lost]).toEqual([0, 0]);
    });

    test('clients that keep hanging up never have more handlers than the limit', async () => {
      let [running, most, ended] = [0, 0, 0];
      const app = await start(async () => {
        most = Math.max(most, ++running);
        await sleep(150);
        [running, ended] = [running - 1, ended + 1];
        return 200;
      });
      await until(async () => {
        const { hangUp } = openStream(app, '/');
        await sleep(15);
        hangUp();
        return ended >= 4;
      });
      expect(most).toBe(2);
    });

    test('an answer that goes out whole aborts nothing', async () => {
      const handle = jest.fn(() => 200);
      await openStream(await start(handle), '/').started;
      await isFreed(limiter);
      expect(handle.mock.calls[0][3].permit.signal.aborted).toBe(false);
    });

    test('a hang-up during the acquire frees it, and reaches no handler', async () => {
      let request;
      const [handle, acquire] = [jest.fn(() => 200), limiter.acquire.bind(limiter)];
      jest.spyOn(limiter, 'acquire').mockImplementationOnce(async (...args) => {
        const permit = await acquire(...args);
        stream.hangUp();
        await until(() => hasLeft(request));
        return permit;
      });
      const before = async (raw) => {
        request = raw;
      };
      const stream = openStream(await start(handle, { before }), '/');
      await until(() => limiter.stats().allowed === 1);
      await isFreed(limiter);
      expect(handle).not.toHaveBeenCalled();
    });

    test('a hang-up before the middleware takes none, and reaches no handler', async () => {
      const [handle, key] = [jest.fn(() => 200), jest.fn(() => CLIENT)];
      const before = jest.fn(async () => {});
      before.mockImplementationOnce(async (request) => {
        stream.hangUp();
        await until(() => hasLeft(request));
      });
      const app = await start(handle, { before, concurrency: [{ limiter, key }] });
      const stream = openStream(app, '/');
      await until(() => key.mock.calls.length === 1);
      expect(await openStream(app, '/').started).toBe(200);
      expect([handle.mock.calls.length, limiter.stats().allowed]).toEqual([1, 1]);
    });
  });
});

describe.each(Object.keys(FRAMEWORKS))('%s', (name) => {
  const framework = FRAMEWORKS[name];
  const start = (options, handle = () => 200) => framework.start([], handle, { concurrency: [options] });
  const from = (user) => ({ headers: { user } });
  const userOf = async (request) => framework.header(request, 'user');

  test('key, skip and limitFor may be async', async () => {
    const limiter = open(1, IN_MEMORY);
    const users = ['free', 'pro', 'staff'];
    for (const user of users) await limiter.acquire(user);
    const ask = await start({
      limiter,
      key: userOf,
      skip: async (request) => (await userOf(request)) === 'staff',
      limitFor: async (request) => ((await userOf(request)) === 'pro' ? 1e15 : null),
    });
    const responses = await inTurn(3, (index) => ask('/', from(users[index])));
    expect(statuses(responses)).toEqual([429, 200, 200]);
    expect(responses[0].text).toBe('Too Many Requests');
    expect(limiter.stats()).toMatchObject({ allowed: 4, denied: 1 });
  });

  test("the handler's permit says when it is lost", async () => {
    let cause;
    const ask = await start({ limit: 1, maxHoldSeconds: 0.01, ...IN_MEMORY }, async (...args) => {
      cause = await loss(args[3].permit);
      return 504;
    });
    expect([(await ask()).status, cause]).toEqual([504, expect.stringContaining('maxHoldSeconds')]);
  });

  test('onDenied answers a denial', async () => {
    const ask = await start({ limit: 0, onDenied: framework.answer(() => 'busy'), ...IN_MEMORY });
    expect(await ask()).toMatchObject({ status: 429, text: 'busy' });
  });

  test.each(['key', 'skip', 'limitFor', 'onDenied'])(
    'an error in %s goes to the error handler',
    async (field) => {
      const ask = await start({ limit: 0, [field]: () => Promise.reject(new Error('bug')), ...IN_MEMORY });
      expect(await ask()).toMatchObject({ status: 500, text: 'bug' });
    },
  );

  test.each([
    ['deny', 503, '1'],
    ['throw', 500, undefined],
    ['memory', 200, undefined],
  ])('an outage under %s gives %i', async (onStoreError, status, retryAfter) => {
    const onDenied = jest.fn();
    const ask = await start({ limit: 1, redis: (await stoppedRedis()).url, onStoreError, onDenied });
    const response = await ask();
    expect([response.status, response.headers['retry-after']]).toEqual([status, retryAfter]);
    expect(onDenied).not.toHaveBeenCalled();
  });

  test('a lease after a hang-up, the permits of handlers that hang go, pipelined ones too', async () => {
    const limiter = open(5, { ...IN_MEMORY, leaseSeconds: 0.3 });
    const handle = jest.fn(() => new Promise(() => {}));
    const socket = net.connect((await start({ limiter }, handle)).port, CLIENT);
    socket.write('GET / HTTP/1.1\r\nHost: a\r\n\r\n'.repeat(3));
    await until(() => handle.mock.calls.length === 3);
    expect(limiter.stats().held).toBe(3);
    socket.destroy();
    await isFreed(limiter);
  });
});

describe.each([
  [
    'Fastify',
    async (limiter) => {
      const app = fastify().addHook('onRequest', forFastify({ limiter }));
      stopLater(() => app.close());
      await app.register(require('@fastify/websocket'));
      await app.get('/', { websocket: true }, () => {}).ready();
      return app.server;
    },
  ],
  [
    'Hono',
    (limiter) => {
      const accept = upgradeWebSocket(() => ({}));
      const { fetch } = new Hono().use(forHono({ limiter })).get('/', accept);
      const websocket = { server: new WebSocketServer({ noServer: true }) };
      return createAdaptorServer({ fetch, websocket, overrideGlobalObjects: false });
    },
  ],
])('an upgrade in %s', (_, makeServer) => {
  let [limiter, port] = [];
  beforeEach(async () => {
    limiter = open(1, IN_MEMORY);
    ({ port } = await serve(await makeServer(limiter)));
  });
  function connect(path = '/') {
    const socket = new WebSocket(`ws://${CLIENT}:${port}${path}`);
    stopLater(() => socket.terminate());
    return once(socket, 'open').then(() => socket);
  }

  test.each(['close', 'terminate'])('holds its permit until the client calls %s', async (ending) => {
    const socket = await connect();
    await expect(connect()).rejects.toThrow('429');
    socket[ending]();
    await isFreed(limiter);
  });

  test('that finds no route frees it', async () => {
    await expect(connect('/unknown')).rejects.toThrow('404');
    await isFreed(limiter);
    expect(limiter.stats().allowed).toBe(1);
  });
});

describe('after a hang-up, a permit stays until', () => {
  const gzip = require('compression')();
  const onExpress = (handler) => (limiter, work) =>
    require('express')().use(concurrencyLimit({ limiter }), gzip, (_, res) => handler(work, res));
  const onFastify = (handler) => async (limiter, work) => {
    const app = fastify().addHook('onRequest', forFastify({ limiter }));
    await app.get('/', (_, reply) => handler(work, reply)).ready();
    return app.server;
  };

  test.each([
    [
      'Express ends a compressed answer',
      onExpress((work, res) => work().then(() => res.send('a'.repeat(1e5)))),
    ],
    ['Express downloads a file', onExpress((work, res) => work().then(() => res.download(__filename)))],
    [
      'Express pipes a stream',
      onExpress((work, res) => work().then(() => pipeline(Readable.from('a'), res, () => {}))),
    ],
    ['Express destroys the response', onExpress((work, res) => work().then(() => res.destroy()))],
    ['an async Fastify handler returns nothing', onFastify(async (work) => void (await work()))],
    ['it throws', onFastify((work) => work().then(() => Promise.reject(new Error('bug'))))],
    ['a sync one sends', onFastify((work, reply) => void work().then(() => reply.send('late')))],
    [
      'one that returns its reply sends',
      onFastify((work, reply) => work().then(() => reply.send()) && reply),
    ],
    [
      'one that has begun to write returns',
      onFastify(async (work, reply) => reply.raw.write('start') && work()),
    ],
    [
      'one that hijacked its reply ends it',
      onFastify(async (work, reply) => reply.hijack() && work().then(() => void reply.raw.end())),
    ],
  ])('%s', async (_, makeServer) => {
    const limiter = open(1, IN_MEMORY);
    let [end, permit] = [];
    limiter.on('decision', (event) => {
      permit ??= event.permit;
    });
    const work = () =>
      new Promise((resolve) => {
        end = resolve;
      });
    const { port } = await serve(await makeServer(limiter, work));
    const socket = net.connect(port, CLIENT).resume();
    socket.write('GET / HTTP/1.1\r\nHost: a\r\nAccept-Encoding: gzip\r\n\r\n');
    await until(() => end);
    socket.destroy();
    await loss(permit);
    await sleep(20);
    expect(limiter.stats().held).toBe(1);
    end();
    await isFreed(limiter);
  });
});

test('Fastify takes one permit for a request that callNotFound sends round again', async () => {
  const hook = forFastify({ limit: 1, ...IN_MEMORY });
  const app = fastify().addHook('preHandler', hook).addHook('onClose', hook.close);
  app.setNotFoundHandler((_, reply) => reply.code(404).send());
  app.get('/', (_, reply) => reply.callNotFound());
  await app.ready();
  const ask = await serve(app.server);
  expect((await ask()).status).toBe(404);
  expect(hook.limiter.stats()).toMatchObject({ allowed: 1, denied: 0 });
  await app.close();
  await expect(hook.limiter.acquire(CLIENT)).rejects.toMatchObject({ code: 'CLOSED' });
});

test.each([
  ['is read to its end', ({ response, body }) => Promise.all([response.text(), body.close()])],
  ['is cancelled', ({ response }) => response.body.cancel()],
  ['loses its client', ({ hangUp }) => hangUp.abort()],
])('Hono off Node holds a permit until the body %s', async (_, end) => {
  const [limiter, hangUp] = [open(1, IN_MEMORY), new AbortController()];
  const { readable, writable } = new TransformStream();
  const app = new Hono().use(forHono({ limiter, key: () => CLIENT })).get('/', (c) => c.body(readable));
  const response = await app.request('/', { signal: hangUp.signal });
  expect((await app.request('/')).status).toBe(429);
  await end({ response, body: writable, hangUp });
  await isFreed(limiter);
});

describe('options', () => {
  test.each([
    [() => undefined, 'limit must be'],
    [() => ({ limit: () => 5 }), 'limitFor takes a function'],
    [() => ({ limit: 5, windowInSeconds: 60 }), "unknown option 'windowInSeconds'"],
    [() => ({ limit: 5, key: 'ip' }), 'key must be a function'],
    [() => ({ limiter: openRateLimiter(5, 60, IN_MEMORY) }), 'limiter must be a ConcurrencyLimiter'],
    [() => ({ limiter: open(5, IN_MEMORY), leaseSeconds: 5 }), 'leaseSeconds cannot go with limiter'],
  ])('%s is refused', (options, message) => {
    expect(() => concurrencyLimit(options())).toThrow(message);
  });

  test("close leaves the user's own limiter open", async () => {
    const limiter = open(1, IN_MEMORY);
    await concurrencyLimit({ limiter }).close();
    expect((await limiter.acquire(CLIENT)).allowed).toBe(true);
  });
});
