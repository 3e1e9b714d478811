const { ThrottlerModule } = require('@nestjs/throttler');
const { SlidingStorage } = require('sliding-limiter/nestjs');
const { statuses } = require('../support/apps');
const { serveNest } = require('../support/nest');
const { startClockProxy } = require('../support/proxy');
const { startRedis, stoppedRedis } = require('../support/redis');
const { strictRedis, TestClock } = require('../support/stores');
const { inTurn, until } = require('../support/util');

const clock = new TestClock();
let [server, proxy] = [];
beforeAll(async () => {
  server = await startRedis();
  proxy = await startClockProxy(server, clock);
});
beforeEach(() => clock.set(0));

async function startApp(options, throttlers) {
  const { app, ask } = await serveNest(
    ThrottlerModule.forRoot({ throttlers, storage: new SlidingStorage(options) }),
  );
  const at = (times, path) =>
    inTurn(times.length, (index) => {
      clock.set(times[index]);
      return ask(path);
    });
  return { app, at };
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

test("an outage under 'deny' is a 503", async () => {
  const { at } = await startApp({ redis: (await stoppedRedis()).url, onStoreError: 'deny' }, [
    { limit: 1, ttl: 1000 },
  ]);
  expect(statuses(await at([0]))).toEqual([503]);
});

test('a bad option fails at boot', () => {
  expect(() => new SlidingStorage({ redis: 'http://cache.example' })).toThrow('redis must be a redis://');
});
