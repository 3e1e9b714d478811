// A request's actual cost is counted through an outage, a shutdown and a hang-up.

const { AsyncLocalStorage } = require('node:async_hooks');
const { EventEmitter, once } = require('node:events');
const http = require('node:http');
const { createAdaptorServer } = require('@hono/node-server');
const { rateLimit } = require('sliding-limiter/express');
const { SlidingStore } = require('sliding-limiter/express-rate-limit');
const { FRAMEWORKS, openStream, serve, statuses, WIRES } = require('../support/apps');
const { stopLater } = require('../support/cleanup');
const { hasWritten, startLinkedRedis } = require('../support/outages');
const { open, PATIENT } = require('../support/stores');
const { atOnce, sleep, until } = require('../support/util');

const DAY = 86_400;
const ESTIMATE = { key: () => 'a', cost: () => 100 };

let [server, make, link, cut, count] = [];
beforeEach(async () => {
  ({ server, make, link, cut, count } = await startLinkedRedis());
});

/** A handler that works until `finish`. */
function slowHandler() {
  const { promise, resolve } = deferred();
  return { handle: jest.fn(() => promise), finish: () => resolve(200) };
}

function deferred() {
  let resolve;
  const promise = new Promise((given) => {
    resolve = given;
  });
  return { promise, resolve };
}

describe.each(Object.keys(FRAMEWORKS))('%s, in an outage', (name) => {
  test.each([
    ['memory', 5, 200],
    ['allow', 5, 200],
    ['deny', 3, 503],
    ['throw', 3, 500],
  ])("under '%s' the costs of all %i admitted requests are counted", async (onStoreError, served, status) => {
    const [limiter, errors] = [make(1e7, DAY, { onStoreError }), []];
    const { handle, finish } = slowHandler();
    const ask = await FRAMEWORKS[name].start([{ limiter, ...ESTIMATE, actualCost: () => 5000 }], handle, {
      errors,
    });
    const before = atOnce(3, () => ask());
    await until(() => handle.mock.calls.length === 3);
    await cut(limiter);
    finish();
    await before;
    await until(() => limiter.stats().unwritten === 3 * 4900);
    expect(errors).toEqual([]);
    expect(statuses(await atOnce(2, () => ask()))).toEqual([status, status]);
    await until(() => limiter.stats().unwritten === served * 5000 - 300);
    link.mend();
    await hasWritten(limiter);
    expect(await count(DAY)).toBe(served * 5000);
  });

  test('a refund is made afterwards', async () => {
    const limiter = make(1000, 600);
    const handle = () => cut(limiter).then(() => 200);
    const ask = await FRAMEWORKS[name].start([{ limiter, ...ESTIMATE, refundWhen: () => true }], handle);
    await ask();
    await until(() => limiter.stats().unwritten === 100);
    link.mend();
    await hasWritten(limiter);
    expect(await count(600)).toBe(0);
  });
});

test("express-rate-limit's refund is made after an outage too", async () => {
  const store = new SlidingStore({ redis: link.url, name: 'it', ...PATIENT });
  stopLater(() => store.shutdown());
  store.init({ limit: 5, windowMs: 600_000 });
  await store.increment('a');
  await cut(store.limiter);
  await store.decrement('a');
  link.mend();
  await hasWritten(store.limiter);
  expect(await count(600)).toBe(0);
});

describe.each(WIRES)('%s %j, after a hang-up', (name, wire) => {
  const fails = () => Promise.reject(new Error('no usage yet'));

  async function hangUpOn(actualCost) {
    const [limiter, errors] = [make(1e7, DAY), []];
    const { handle, finish } = slowHandler();
    const limits = [{ limiter, ...ESTIMATE, actualCost }];
    const { hangUp } = openStream(await FRAMEWORKS[name].start(limits, handle, { ...wire, errors }), '/');
    await until(() => handle.mock.calls.length === 1);
    hangUp();
    await until(() => actualCost.mock.calls.length === 1);
    await sleep(20);
    return { finish, errors };
  }

  test.each([
    [undefined, 5000, 100, 5000],
    [0, 5000, 100, 5000],
    [300, 5000, 300, 5000],
    [7, 9, 100, 9],
    [7, undefined, 100, 7],
    [fails, 5000, 100, 5000],
  ])(
    'a cost of %p, and %p when the handler has ended, charges %i and then %i',
    async (soFar, atEnd, ...counts) => {
      const actualCost = jest.fn(() => atEnd).mockImplementationOnce(soFar === fails ? fails : () => soFar);
      const { finish, errors } = await hangUpOn(actualCost);
      await until(async () => (await count(DAY)) === counts[0], 5000);
      finish();
      await until(async () => (await count(DAY)) === counts[1], 5000);
      expect([actualCost.mock.calls.length, errors]).toEqual([2, []]);
    },
  );

  test('the first cost stands if the handler has not ended 30 seconds later', async () => {
    const timers = jest.spyOn(globalThis, 'setTimeout');
    await hangUpOn(jest.fn(() => 7));
    timers.mock.calls.find(([, ms]) => ms === 30_000)[0]();
    await until(async () => (await count(DAY)) === 7, 5000);
  });
});

describe('at a shutdown', () => {
  /** Each gives a server, and what closes the limits once that has been told to close. */
  const APPS = {
    Express(options, handle) {
      const limit = rateLimit(options);
      const app = require('express')().use(limit, (_, res) => handle().then(() => res.end()));
      return [http.createServer(app), limit.close];
    },
    async Fastify(options, handle) {
      const app = require('fastify')();
      await app.register(require('sliding-limiter/fastify'), options);
      await app.get('/', () => handle()).ready();
      return [app.server, () => app.close()];
    },
    Hono(options, handle) {
      const limit = require('sliding-limiter/hono').rateLimit(options);
      const app = new (require('hono').Hono)().use(limit).get('/', (c) => handle().then(() => c.text('')));
      return [createAdaptorServer({ fetch: app.fetch, overrideGlobalObjects: false }), limit.close];
    },
  };

  const ENDINGS = [
    ['end', () => {}],
    ['are cut off', (listener) => listener.closeAllConnections()],
  ];

  describe.each(Object.keys(APPS))('%s', (name) => {
    /** Three requests are in their handlers, which learn their cost when they end. */
    async function startBusy(limitOf, workMs = 100) {
      let [used, started] = [undefined, 0];
      const closing = deferred();
      const handle = async () => {
        started++;
        await closing.promise;
        await sleep(workMs);
        used = 5000;
        return '';
      };
      const actualCost = () => sleep(50).then(() => used);
      const [listener, closeLimits] = await APPS[name]({ ...limitOf, ...ESTIMATE, actualCost }, handle);
      const ask = await serve(listener);
      for (let request = 0; request < 3; request++) ask().catch(() => {});
      await until(() => started === 3);
      listener.close();
      closing.resolve();
      return { listener, closeLimits };
    }
    const flat = () => ({ limit: 1e7, windowInSeconds: DAY, name: 'it', redis: server.url, ...PATIENT });

    test.each(ENDINGS)('close waits for the costs of requests that %s', async (_, cutOff) => {
      const { listener, closeLimits } = await startBusy(flat());
      cutOff(listener);
      await closeLimits();
      expect([await count(DAY), warnings()]).toEqual([15_000, []]);
    });

    test.each([
      ["the middleware's", (_, closeLimits) => closeLimits()],
      ['its own', (limiter) => limiter.close()],
    ])("with the app's own limiter, so does %s", async (_, close) => {
      const limiter = make(1e7, DAY);
      const { closeLimits } = await startBusy({ limiter });
      await close(limiter, closeLimits);
      expect(await count(DAY)).toBe(15_000);
    });

    // Fastify itself waits for its requests.
    if (name === 'Fastify') return;

    test.each(ENDINGS)(
      'it waits only for a time, and requests that %s later still count',
      async (_, cutOff) => {
        const { listener, closeLimits } = await startBusy(flat(), 6500);
        cutOff(listener);
        await closeLimits();
        expect(await count(DAY)).toBe(300);
        expect(warnings()).toEqual([
          { code: 'UNSETTLED', message: expect.stringContaining('cost of 3 of its') },
        ]);
        await until(async () => (await count(DAY)) === 15_000);
        // Only the connection of `count` is left.
        await until(async () => (await server.otherClients()) === 1);
      },
    );
  });
});

describe("the app's functions run in the request's async context", () => {
  const storage = new AsyncLocalStorage();
  const inMemory = () => open(1e7, DAY, { store: 'memory' });
  const USERS = ['ada', 'bob', 'eve'];

  /** Each puts the `user` header in the context, before the limit or after it. */
  const APPS = {
    Express(options, handle, isBefore) {
      const steps = [(req, _, next) => storage.run(req.headers.user, next), rateLimit(options)];
      return require('express')().use(isBefore ? steps : steps.reverse(), (_, res) => handle(res));
    },
    async Fastify(options, handle, isBefore) {
      const app = require('fastify')();
      const enter = (request, _, done) => storage.run(request.headers.user, done);
      app.addHook(isBefore ? 'onRequest' : 'preHandler', enter);
      await app.register(require('sliding-limiter/fastify'), options);
      await app.get('/', (_, reply) => void handle(reply.raw)).ready();
      return app.server;
    },
    Hono(options, handle) {
      const app = new (require('hono').Hono)()
        .use((c, next) => storage.run(c.req.header('user'), next))
        .use(require('sliding-limiter/hono').rateLimit(options))
        .get('/', async (c) => {
          handle(c.env.outgoing);
          await once(c.env.outgoing, 'close');
          return require('@hono/node-server/utils/response').RESPONSE_ALREADY_SENT;
        });
      return createAdaptorServer({ fetch: app.fetch, overrideGlobalObjects: false });
    },
  };

  async function contextsOf(name, handle, isBefore, meanwhile = () => {}) {
    const seen = new Set();
    const actualCost = () => void seen.add(storage.getStore());
    const ask = await serve(await APPS[name]({ limiter: inMemory(), actualCost }, handle, isBefore));
    for (const user of USERS) ask('/', { headers: { user } }).catch(() => {});
    await meanwhile();
    await until(() => seen.has(undefined) || seen.size === USERS.length, 5000);
    return [...seen].sort();
  }

  test.each(Object.keys(APPS))('in %s, after a hang-up', async (name) => {
    const sockets = [];
    const hangUp = async () => {
      await until(() => sockets.length === USERS.length);
      for (const socket of sockets) socket.destroy();
    };
    const handle = (response) => sockets.push(response.socket);
    expect(await contextsOf(name, handle, true, hangUp)).toEqual(USERS);
  });

  test.each(Object.keys(APPS))("in %s, when another's context ends the response", async (name) => {
    const news = new EventEmitter();
    const endAll = async () => {
      await until(() => news.listenerCount('end') === USERS.length);
      storage.run('stranger', () => news.emit('end'));
    };
    expect(await contextsOf(name, (response) => news.on('end', () => response.end()), true, endAll)).toEqual(
      USERS,
    );
  });

  test.each(['Express', 'Fastify'])('in %s, with what later middleware has added to it', async (name) => {
    expect(await contextsOf(name, (response) => response.end(), false)).toEqual(USERS);
  });

  test.each(['memory', 'redis'])(
    "so do the listeners of wait's decisions and of lost permits in %s",
    async (store) => {
      const options = { store, redis: server.url, ...PATIENT };
      const { ConcurrencyLimiter } = require('sliding-limiter');
      const [limiter, permits] = [
        open(1, 0.05, options),
        new ConcurrencyLimiter(1, { ...options, maxHoldSeconds: 0.05 }),
      ];
      stopLater(() => permits.close());
      const seen = { decision: [], lost: [], abort: [] };
      const note = (event) => () => seen[event].push(storage.getStore());
      limiter.on('decision', note('decision'));
      permits.on('lost', note('lost'));
      const call = async () => {
        const [{ signal }] = await Promise.all([permits.wait('a').then(listen), limiter.wait('a')]);
        await until(() => signal.aborted);
      };
      const listen = (permit) => {
        permit.signal.onabort = note('abort');
        return permit;
      };
      await Promise.all(USERS.map((user) => storage.run(user, call)));
      expect(seen).toEqual({ decision: USERS, lost: USERS, abort: USERS });
    },
  );
});
