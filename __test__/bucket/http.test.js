const { ThrottlerModule } = require('@nestjs/throttler');
const express = require('express');
const { rateLimit } = require('express-rate-limit');
const { SlidingStore } = require('sliding-limiter/express-rate-limit');
const { SlidingStorage } = require('sliding-limiter/nestjs');
const { FRAMEWORKS, serve, statuses } = require('../support/apps');
const { stopLater } = require('../support/cleanup');
const { serveNest } = require('../support/nest');
const { startRedis } = require('../support/redis');
const { strictRedis } = require('../support/stores');
const { inTurn } = require('../support/util');

const BUCKET = { store: 'memory', algorithm: 'bucket', burst: 4 };
const remaining = (responses) => responses.map(({ headers }) => headers['x-ratelimit-remaining']);

test.each(Object.keys(FRAMEWORKS))(
  '%s lets the burst through, and shows the sustained rate',
  async (name) => {
    const options = {
      ...BUCKET,
      ...strictRedis((await startRedis()).url),
      store: 'redis',
      limit: 2,
      windowInSeconds: 600,
    };
    const ask = await FRAMEWORKS[name].start([options], () => 200);
    const responses = await inTurn(5, () => ask());
    expect(statuses(responses)).toEqual([200, 200, 200, 200, 429]);
    expect(responses[0].headers).toMatchObject({
      'ratelimit-policy': '"2-in-600s";q=2;w=600',
      ratelimit: '"2-in-600s";r=3;t=300',
    });
    expect(Number(responses[4].headers['retry-after'])).toBeGreaterThan(200);
  },
);

test('limits may have a bucket and a log of one name', async () => {
  const entry = { name: 'api', limit: 3, windowInSeconds: 600 };
  const limits = [{ ...entry, algorithm: 'bucket', burst: 2 }, entry];
  const ask = await FRAMEWORKS['Express 5'].start([{ store: 'memory', limits }], () => 200);
  expect(statuses(await inTurn(3, () => ask()))).toEqual([200, 200, 429]);
});

test("a Fastify route with a limit of its own does not get the plugin's burst", async () => {
  const app = require('fastify')();
  stopLater(() => app.close());
  await app.register(require('sliding-limiter/fastify'), { ...BUCKET, limit: 2, windowInSeconds: 600 });
  await app.get('/', { config: { rateLimit: { limit: 1 } } }, async () => 'hello').ready();
  const ask = await serve(app.server);
  expect(statuses(await inTurn(2, () => ask()))).toEqual([200, 429]);
});

test('a Fastify route that sets only a burst is told to set a limit', async () => {
  const app = require('fastify')();
  stopLater(() => app.close());
  await app.register(require('sliding-limiter/fastify'), { ...BUCKET, limit: 2, windowInSeconds: 600 });
  expect(() => app.get('/', { config: { rateLimit: { burst: 8 } } }, () => {})).toThrow(
    "burst needs a limit of the route's own",
  );
});

test.each([
  [4, ['1', '1', '1', '0', '0']],
  [1, ['0', '0']],
])('express-rate-limit and Nest let a burst of %i through, whatever their own limit', async (burst, left) => {
  const options = { ...BUCKET, burst };
  const store = new SlidingStore(options);
  stopLater(() => store.shutdown());
  const app = express().use(rateLimit({ windowMs: 600_000, limit: 2, store }), (_, res) => res.end());
  const throttlers = [{ limit: 2, ttl: 600_000, blockDuration: 0 }];
  const nest = await serveNest(ThrottlerModule.forRoot({ throttlers, storage: new SlidingStorage(options) }));
  for (const ask of [await serve(app), nest.ask]) {
    const responses = await inTurn(burst + 1, () => ask());
    expect(statuses(responses)).toEqual([...Array(burst).fill(200), 429]);
    expect(remaining(responses).slice(0, burst)).toEqual(left.slice(0, burst));
  }
});

test('express-slow-down, which needs a count with no limit, is refused', () => {
  const init = () => new SlidingStore(BUCKET).init({ windowMs: 1000, limit: 0, validate: { limit: false } });
  expect(init).toThrow("algorithm 'bucket' cannot do a count with no limit");
});
