const express = require('express');
const { rateLimit } = require('express-rate-limit');
const { SlidingStore } = require('sliding-limiter/express-rate-limit');
const { serve, statuses } = require('../support/apps');
const { stopLater } = require('../support/cleanup');
const { startRedis, stoppedRedis } = require('../support/redis');
const { strictRedis } = require('../support/stores');
const { atOnce, inTurn, sleep, until } = require('../support/util');

let server;
beforeAll(async () => {
  server = await startRedis();
});

async function appOn(storeOptions, options, handle = (req) => Number(req.query.status ?? 200)) {
  const store = new SlidingStore(storeOptions);
  stopLater(() => store.shutdown());
  const middleware = rateLimit({ windowMs: 600_000, store, ...options });
  const app = express().use(middleware, async (req, res) => res.sendStatus(await handle(req)));
  app.use((error, _req, res, _next) => res.status(error.statusCode ?? 500).send(error.message));
  return { ask: await serve(app), store, middleware };
}

describe.each(['memory', 'Redis'])('%s', (kind) => {
  const app = (...args) => appOn(kind === 'memory' ? { store: kind } : strictRedis(server.url), ...args);

  test("limits with that package's headers, getKey and resetKey, and passes its checks", async () => {
    const complaints = jest.spyOn(console, 'error');
    const { ask, middleware } = await app({ limit: 2 });
    const responses = await inTurn(3, () => ask());
    expect(statuses(responses)).toEqual([200, 200, 429]);
    expect(responses.map(({ headers }) => headers['x-ratelimit-remaining'])).toEqual(['1', '0', '0']);
    expect(Number(responses[2].headers['retry-after'])).toBeGreaterThan(500);
    expect(await middleware.getKey('127.0.0.1')).toMatchObject({ totalHits: 2 });
    await middleware.resetKey('127.0.0.1');
    expect((await ask()).status).toBe(200);
    expect(complaints).not.toHaveBeenCalled();
  });

  test('skipFailedRequests leaks nothing through its own 429s', async () => {
    const { ask } = await app({ limit: 2, skipFailedRequests: true });
    expect(statuses(await inTurn(6, () => ask()))).toEqual([200, 200, 429, 429, 429, 429]);
  });

  test('skipSuccessfulRequests counts failures alone', async () => {
    const { ask } = await app({ limit: 2, skipSuccessfulRequests: true });
    const sent = [200, 200, 200, 401, 200, 401, 200];
    expect(statuses(await inTurn(7, (index) => ask(`/?status=${sent[index]}`)))).toEqual([
      ...sent.slice(0, 6),
      429,
    ]);
  });

  test('a slow failure gets its own hit back, whatever was denied meanwhile', async () => {
    let fail;
    const slowly = () => new Promise((resolve) => (fail = () => resolve(500)));
    const { ask, store } = await app({ limit: 2, skipFailedRequests: true }, (req) =>
      req.query.slow ? slowly() : 200,
    );
    const slow = ask('/?slow=1');
    await until(() => fail);
    expect(statuses(await atOnce(10, () => ask())).filter((status) => status === 200)).toHaveLength(1);
    fail();
    await slow;
    await until(async () => (await store.get('127.0.0.1')).totalHits === 1);
    expect(statuses(await inTurn(3, () => ask()))).toEqual([200, 429, 429]);
  });

  test('stacked middlewares each refund their own hit', async () => {
    const { middleware: inner, store } = await app({ limit: 1, skipFailedRequests: true });
    const outer = await app({ limit: 5, skipFailedRequests: true });
    const ask = await serve(
      express().use(outer.middleware, inner, (_req, res) => sleep(1).then(() => res.end())),
    );
    expect(statuses(await inTurn(4, () => ask()))).toEqual([200, 429, 429, 429]);
    await until(async () => (await outer.store.get('127.0.0.1')).totalHits === 1);
    expect((await store.get('127.0.0.1')).totalHits).toBe(1);
  });
});

test('the window slides', async () => {
  let now = Date.now();
  const { ask } = await appOn({ store: 'memory', clock: () => now }, { limit: 2, windowMs: 60_000 });
  const responses = await inTurn(4, (index) => {
    now += [0, 59_000, 2000, 0][index];
    return ask();
  });
  expect(statuses(responses)).toEqual([200, 200, 200, 429]);
});

test('a function limit is refused with the way out', async () => {
  jest.spyOn(console, 'error').mockImplementation(() => {});
  const { ask } = await appOn({ store: 'memory' }, { limit: () => 5 });
  expect(await ask()).toMatchObject({ status: 500, text: expect.stringContaining('`limitFor`') });
});

test("an outage under 'deny' is a 503", async () => {
  const { ask } = await appOn({ redis: (await stoppedRedis()).url, onStoreError: 'deny' }, { limit: 5 });
  expect((await ask()).status).toBe(503);
});
