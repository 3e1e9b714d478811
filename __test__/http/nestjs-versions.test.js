// What the storage mends in the throttler's guard, on each version.

const { statuses } = require('../support/apps');
const cleanup = require('../support/cleanup');
const { inTurn, until } = require('../support/util');

describe.each(['throttler6.4', 'throttler6.7', '@nestjs/throttler'])('%s', (version) => {
  let [throttler, SlidingStorage, serveNest] = [];
  beforeAll(() => {
    jest.resetModules();
    // A fresh copy would stop none of the apps.
    jest.doMock('../support/cleanup', () => cleanup);
    jest.doMock('@nestjs/throttler', () => jest.requireActual(version));
    throttler = require('@nestjs/throttler');
    ({ SlidingStorage } = require('sliding-limiter/nestjs'));
    ({ serveNest } = require('../support/nest'));
  });

  async function start({ module, route, forRoot, ...settings }) {
    let now = 1e12;
    const storage = new SlidingStorage({ store: 'memory', clock: () => now });
    const throttlers = [{ limit: 1, ttl: 60_000, ...module }];
    const throttling = throttler.ThrottlerModule.forRoot({ throttlers, storage, ...forRoot });
    const { ask } = await serveNest(throttling, { login: route, ...settings });
    const at = async (...times) =>
      statuses(
        await inTurn(times.length, (index) => {
          now = 1e12 + times[index] * 1000;
          return ask('/login');
        }),
      );
    return { ask, at, storage };
  }

  test.each([
    [{ module: { blockDuration: 0 } }, [200, 429, 200]],
    [{ route: { blockDuration: 0 } }, [200, 429, 200]],
    [{ module: { blockDuration: 90_000 }, route: { blockDuration: 0 } }, [200, 429, 200]],
    [{ module: { blockDuration: 0 }, route: { blockDuration: 90_000 } }, [200, 429, 429]],
    [{}, [200, 429, 429]],
    [{ route: { limit: 0 } }, [429, 429, 429]],
    [{ route: { ttl: 0 } }, [200, 200, 200]],
  ])('%j answers %j', async (settings, expected) => {
    expect(await (await start(settings)).at(0, 55, 61)).toEqual(expected);
  });

  test('a guard with its own handleRequest, as for WebSockets, is given the 0 too', async () => {
    const given = [];
    class Guard extends throttler.ThrottlerGuard {
      getRequestResponse() {
        throw new Error('not HTTP');
      }
      async handleRequest({ blockDuration }) {
        return given.push(blockDuration) > 0;
      }
    }
    await (await start({ module: { blockDuration: 0 }, Guard })).at(0);
    expect(given).toEqual([0]);
  });

  describe('a client that hangs up before the guard', () => {
    async function afterHangUp(forRoot) {
      const hangUp = new AbortController();
      let hasPassed = false;
      const before = (_request, response, next) => {
        response.once('close', () => {
          next();
          // The guard awaits nothing but promises.
          setImmediate(() => (hasPassed = true));
        });
        hangUp.abort();
      };
      const handle = jest.fn();
      const { ask, storage } = await start({ forRoot, before, handle });
      await expect(ask('/', { signal: hangUp.signal })).rejects.toThrow('aborted');
      await until(() => hasPassed);
      return { counted: storage.stats().allowed, handled: handle.mock.calls.length };
    }

    test('gets no second quota', async () => {
      expect(await afterHangUp()).toEqual({ counted: 0, handled: 0 });
    });

    test('is counted and served if getTracker knows it', async () => {
      const getTracker = jest.fn(() => 'ada');
      expect(await afterHangUp({ getTracker })).toEqual({ counted: 1, handled: 1 });
      expect(getTracker).toHaveBeenCalledTimes(1);
    });

    test('is left to the throttler under another storage', async () => {
      expect(await afterHangUp({ storage: undefined })).toEqual({ counted: 0, handled: 1 });
    });
  });

  test('connected clients with no address share one count', async () => {
    const { at } = await start({ forRoot: { getTracker: () => undefined } });
    expect(await at(0, 0)).toEqual([200, 429]);
  });
});
