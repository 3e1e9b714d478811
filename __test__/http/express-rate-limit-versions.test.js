// SlidingStore under each version of express-rate-limit, and under express-slow-down.

const { once } = require('node:events');
const express = require('express');
const { rateLimit } = require('express-rate-limit');
const { slowDown } = require('express-slow-down');
const { SlidingStore } = require('sliding-limiter/express-rate-limit');
const { serve, statuses } = require('../support/apps');
const { stopLater } = require('../support/cleanup');
const { startRedis } = require('../support/redis');
const { strictRedis } = require('../support/stores');
const { atOnce, inTurn, until } = require('../support/util');

function newStore(options = { store: 'memory' }) {
  const store = new SlidingStore(options);
  stopLater(() => store.shutdown());
  return store;
}

const serveWith = (middleware, handle = (req, res) => res.sendStatus(Number(req.query.status ?? 200))) =>
  serve(express().use(middleware, handle, (error, _req, res, _next) => res.status(500).send(error.message)));

describe.each(['express-rate-limit6', 'express-rate-limit7', 'express-rate-limit'])('%s', (version) => {
  async function start(options, handle) {
    const store = newStore();
    const middleware = require(version).rateLimit({ store, max: 2, windowMs: 600_000, ...options });
    const count = async () => (await store.get('127.0.0.1'))?.totalHits ?? 0;
    return { ask: await serveWith(middleware, handle), count, store };
  }

  test('limits, and refunds the failures that were delivered', async () => {
    const { ask, count } = await start({ skipFailedRequests: true });
    expect(statuses(await inTurn(3, () => ask('/?status=500')))).toEqual([500, 500, 500]);
    await until(async () => (await count()) === 0);
    expect(statuses(await inTurn(4, () => ask()))).toEqual([200, 200, 429, 429]);
  });

  test.each([
    ['skipFailedRequests', 'before the answer', () => {}],
    ['skipFailedRequests', 'during the answer', (res) => res.status(500).write('start')],
    ['skipSuccessfulRequests', 'before the answer', () => {}],
  ])('under %s, clients that hang up %s are limited', async (option, _, begin) => {
    let [runs, hangUp, ended] = [0];
    const { ask } = await start({ [option]: true }, (_req, res) => {
      runs++;
      begin(res);
      hangUp.abort();
      ended = once(res, 'close').then(() => res.end());
    });
    await inTurn(5, async () => {
      hangUp = new AbortController();
      await ask('/', { signal: hangUp.signal }).catch(() => ended);
    });
    expect(runs).toBe(2);
  });

  test("a failure that is answered in another request's context gets its own hit back", async () => {
    let waiting;
    const { ask, count } = await start(
      { skipFailedRequests: true, keyGenerator: (req) => req.query.key },
      (req, res) => {
        if (req.query.wait) waiting = res;
        else res.end();
        if (req.query.fail) waiting.sendStatus(500);
      },
    );
    const slow = ask('/?key=127.0.0.1&wait=1');
    await until(() => waiting);
    expect(statuses(await inTurn(2, () => ask('/?key=127.0.0.1')))).toEqual([200, 429]);
    await ask('/?key=other&fail=1');
    expect((await slow).status).toBe(500);
    await until(async () => (await count()) === 1, 5000);
  });

  test.each([[false], [{ limit: false }]])(
    'a limit of 0 does as with its own store, validate %j',
    async (validate) => {
      jest.spyOn(console, 'warn').mockImplementation(() => {});
      const own = await serveWith(require(version).rateLimit({ max: 0, validate }));
      const { ask } = await start({ max: 0, validate });
      const expected = Array(2).fill(version.endsWith('6') ? 200 : 429);
      expect([statuses(await inTurn(2, () => own())), statuses(await inTurn(2, () => ask()))]).toEqual([
        expected,
        expected,
      ]);
    },
  );
});

test('a client that hangs up while its key is looked up keeps its hit', async () => {
  const [store, hangUp, handle] = [newStore(), new AbortController(), jest.fn()];
  const decrement = jest.spyOn(store, 'decrement');
  const keyGenerator = (_req, res) => {
    hangUp.abort();
    return once(res, 'close').then(() => 'ada');
  };
  const ask = await serveWith(rateLimit({ store, keyGenerator, skipFailedRequests: true }), handle);
  await expect(ask('/', { signal: hangUp.signal })).rejects.toThrow('aborted');
  await until(() => decrement.mock.calls.length === 1);
  await decrement.mock.results[0].value;
  expect(await store.get('ada')).toMatchObject({ totalHits: 1 });
});

test('work that outlives its request can take a hit back', async () => {
  const store = newStore();
  let work;
  const ask = await serveWith(rateLimit({ store, skipFailedRequests: true }), (_req, res) => {
    work = once(res.end(), 'close').then(async () => {
      await store.increment('job');
      await store.decrement('job');
    });
  });
  await ask();
  await work;
  expect(await store.get('job')).toBeUndefined();
});

test('express-rate-limit 6 is refused a `limit`, which it would ignore', () => {
  const make = (options) => require('express-rate-limit6').rateLimit({ store: newStore(), ...options });
  expect(() => make({ limit: 2 })).toThrow('express-rate-limit 7 or later');
  expect(() => make({ limit: 2, max: 2 })).not.toThrow();
});

test('express-rate-limit 5 is told the version that the store needs', async () => {
  const ask = await serveWith(require('express-rate-limit5')({ store: newStore() }));
  expect(await ask()).toMatchObject({
    status: 500,
    text: expect.stringContaining('express-rate-limit 6 or later'),
  });
});

describe.each(['memory', 'Redis'])('express-slow-down on %s', (kind) => {
  const open = async () => newStore(kind === 'Redis' ? strictRedis((await startRedis()).url) : undefined);
  async function start(options) {
    const middleware = slowDown({ windowMs: 600_000, delayAfter: 2, delayMs: (used) => used, ...options });
    const ask = await serveWith(middleware, ({ query, slowDown: { used, delay } }, res) =>
      res.status(Number(query.status ?? 200)).json([used, delay]),
    );
    return async (path) => JSON.parse((await ask(path)).text);
  }

  test.each([{}, { validate: false }, { skipFailedRequests: true }])(
    'every hit counts, and delays grow as with its own store, under %j',
    async (options) => {
      const [own, ours] = [await start(options), await start({ ...options, store: await open() })];
      const answers = await inTurn(5, () => ours());
      expect(answers.at(-1)).toEqual([5, 5]);
      expect(answers).toEqual(await inTurn(5, () => own()));
    },
  );

  test('hits that come at once each get a number', async () => {
    const ask = await start({ store: await open() });
    expect((await atOnce(6, () => ask())).map(([used]) => used).sort()).toEqual([1, 2, 3, 4, 5, 6]);
  });

  test('a skipped failure is taken back', async () => {
    const store = await open();
    const ask = await start({ store, skipFailedRequests: true });
    await inTurn(3, () => ask());
    expect(await ask('/?status=500')).toEqual([4, 4]);
    await until(async () => (await store.get('127.0.0.1')).totalHits === 3, 5000);
  });

  test('a block does not end the delays', async () => {
    const store = await open();
    const ask = await start({ store });
    await inTurn(3, () => ask());
    await store.limiter.block('127.0.0.1', 60);
    expect(await ask()).toEqual([4, 4]);
  });
});
