const { ThrottlerModule } = require('@nestjs/throttler');
const { SlidingStorage } = require('sliding-limiter/nestjs');
const { statuses } = require('../support/apps');
const { connect, LIBRARIES } = require('../support/clients');
const { serveNest } = require('../support/nest');
const { startClockProxy } = require('../support/proxy');
const { startRedis, stoppedRedis } = require('../support/redis');
const { record, strictRedis, TestClock } = require('../support/stores');
const { atOnce, inTurn, until } = require('../support/util');

const clock = new TestClock();
let [server, proxy] = [];
beforeAll(async () => {
  server = await startRedis();
  proxy = await startClockProxy(server, clock);
});
beforeEach(() => clock.set(0));

async function startApp(options, throttlers) {
  const storage = new SlidingStorage(options);
  const { app, ask } = await serveNest(ThrottlerModule.forRoot({ throttlers, storage }));
  const at = (times, path) =>
    inTurn(times.length, (index) => {
      clock.set(times[index]);
      return ask(path);
    });
  return { app, ask, at, storage };
}

describe.each(['memory', 'Redis'])('%s', (store) => {
  const start = (...throttlers) =>
    startApp(
      store === 'memory' ? { store, clock: () => clock.now } : { ...strictRedis(proxy.url), denyCacheMs: 0 },
      throttlers,
    );

  test('with blockDuration 0 the window slides, and Retry-After is exact', async () => {
    const { at } = await start({ limit: 2, ttl: 60_000, blockDuration: 0 });
    const responses = await at([0, 30, 55.2, 60.2, 61]);
    expect(statuses(responses)).toEqual([200, 200, 429, 200, 429]);
    expect(responses[1].headers).toMatchObject({ 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': '30' });
    expect(responses[2].headers['retry-after']).toBe('5');
  });

  test("the throttler's default blocks for a whole ttl", async () => {
    const { at } = await start({ limit: 1, ttl: 60_000 });
    const responses = await at([0, 55, 100, 115]);
    expect([statuses(responses), responses[1].headers['retry-after']]).toEqual([[200, 429, 429, 200], '60']);
  });

  test('a block that is shorter than the ttl forgets no hits', async () => {
    const { at } = await start({ limit: 1, ttl: 60_000, blockDuration: 5000 });
    const responses = await at([0, 1, 10, 60]);
    expect([statuses(responses), responses[1].headers['retry-after']]).toEqual([[200, 429, 429, 200], '59']);
  });

  test.each([
    [{ limit: Infinity }, [200, 200]],
    [{ limit: Number.MAX_SAFE_INTEGER }, [200, 200]],
    [{ limit: 1.5 }, [200, 429]],
    [{ ttl: 0 }, [200, 200]],
    [{ ttl: 0, limit: 0 }, [429, 429]],
    [{ ttl: Infinity }, [200, 429]],
    [{ blockDuration: -1 }, [200, 429]],
    [{ blockDuration: Number.MAX_SAFE_INTEGER }, [200, 429]],
  ])('%o answers %j', async (throttler, expected) => {
    const { at } = await start({ limit: 1, ttl: 60_000, ...throttler });
    expect(statuses(await at([0, 0]))).toEqual(expected);
  });

  test('stats add up the throttlers', async () => {
    const { at, storage } = await start({ limit: 5, ttl: 1000 }, { name: 'long', limit: 1, ttl: 60_000 });
    await at([0, 0]);
    expect(storage.stats()).toMatchObject({ allowed: 3, denied: 1, degraded: 0 });
  });

  test('routes and named throttlers count apart', async () => {
    const { at } = await start({ limit: 2, ttl: 1000 }, { name: 'long', limit: 3, ttl: 60_000 });
    expect(statuses(await at([0, 0], '/login'))).toEqual([200, 429]);
    expect(statuses(await at([0, 0, 5, 5]))).toEqual([200, 200, 200, 429]);
  });
});

test('closing the app lets go of Redis', async () => {
  const { app, at } = await startApp(strictRedis(server.url), [{ limit: 1, ttl: 1000 }]);
  await at([0]);
  expect(await server.otherClients()).toBeGreaterThan(0);
  await app.close();
  await until(async () => (await server.otherClients()) === 0);
});

test("an outage under 'deny' is a 503 with Retry-After", async () => {
  const { ask } = await startApp({ redis: (await stoppedRedis()).url, onStoreError: 'deny' }, [
    { limit: 1, ttl: 1000 },
  ]);
  expect(await atOnce(5, () => ask())).toMatchObject(
    Array(5).fill({ status: 503, headers: { 'retry-after': '1' } }),
  );
});

test('an outage is told once, however many throttlers meet it', async () => {
  const down = await stoppedRedis();
  const { ask, storage } = await startApp({ redis: down.url }, [
    { limit: 100, ttl: 1000 },
    { name: 'long', limit: 100, ttl: 60_000 },
  ]);
  const [events, removed] = [record(storage), jest.fn()];
  storage.on('degraded', removed).off('degraded', removed);
  await ask();
  expect([events, storage.stats().degraded, warnings()]).toEqual([['STORE_UNAVAILABLE'], 2, []]);
  await down.start();
  await until(() => events.length > 1);
  expect([events, removed.mock.calls]).toEqual([['STORE_UNAVAILABLE', 'recovered'], []]);
});

test('one storage serves a second app after the first has closed', async () => {
  const throttlers = [{ limit: 1, ttl: 60_000 }];
  const { app, at, storage } = await startApp({ store: 'memory' }, throttlers);
  await at([0]);
  await app.close();
  const { ask } = await serveNest(ThrottlerModule.forRoot({ throttlers, storage }));
  expect(statuses(await inTurn(2, () => ask()))).toEqual([200, 429]);
});

test('decisions and blocks of every throttler are passed on, the decisions only while somebody listens', async () => {
  const on = jest.spyOn(require('sliding-limiter').prototype, 'on');
  const { ask, storage } = await startApp({ store: 'memory' }, [{ limit: 1, ttl: 60_000 }]);
  const [decided, first, blocked] = [jest.fn(), jest.fn(), jest.fn()];
  storage.on('blocked', blocked);
  expect(on.mock.calls.map(([event]) => event)).not.toContain('decision');
  storage.on('decision', decided).once('decision', first);
  await inTurn(3, () => ask());
  storage.off('decision', decided);
  await ask();
  expect(decided.mock.calls.map(([{ decision }]) => decision.allowed)).toEqual([true, false, false]);
  expect([first.mock.calls.length, blocked.mock.calls]).toEqual([
    1,
    [[{ name: 'nestjs', id: expect.any(String), untilMs: expect.any(Number) }]],
  ]);
  expect(storage.stats()).toMatchObject({ denied: 3, waiting: 0 });
});

test.each(LIBRARIES)("it counts through the app's %s client, and leaves it open", async (library) => {
  const client = await connect(library, server.url);
  const options = strictRedis(client);
  const { app, ask } = await startApp(options, [{ limit: 1, ttl: 60_000 }]);
  expect(statuses(await inTurn(2, () => ask()))).toEqual([200, 429]);
  await app.close();
  expect(await client.keys(`${options.prefix}*`)).not.toEqual([]);
});

test('a bad option fails at boot', () => {
  expect(() => new SlidingStorage({ redis: 'http://cache.example' })).toThrow('redis must be a redis://');
});

test('a call with no limit, as from throttler 4, is told the version that the storage needs', async () => {
  const storage = new SlidingStorage({ store: 'memory' });
  await expect(storage.increment('key', 60)).rejects.toThrow('@nestjs/throttler 6 or later');
});
