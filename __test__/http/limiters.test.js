// The limiters that a middleware, store or storage makes.

const { ThrottlerModule } = require('@nestjs/throttler');
const express = require('express');
const { SlidingStore } = require('sliding-limiter/express-rate-limit');
const { SlidingStorage } = require('sliding-limiter/nestjs');
const { Limiter } = require('../../dist/limiter/limiter');
const { policyOf } = require('../../dist/limiter/mount');
const { FRAMEWORKS, serve } = require('../support/apps');
const { stopLater } = require('../support/cleanup');
const { serveNest } = require('../support/nest');
const { open } = require('../support/stores');

const minute = { limit: 5, windowInSeconds: 60 };

async function fastifyRoute(options) {
  const app = require('fastify')();
  stopLater(() => app.close());
  await app.register(require('sliding-limiter/fastify'), options);
  await app.get('/', { config: { rateLimit: minute } }, async () => 'hello').ready();
  return serve(app.server);
}

const onFramework = (framework) => (options) => framework.start([{ ...minute, ...options }], () => 200);
const HOSTS = {
  Express: onFramework(FRAMEWORKS['Express 5']),
  Fastify: onFramework(FRAMEWORKS.Fastify),
  Hono: onFramework(FRAMEWORKS.Hono),
  'a Fastify route': fastifyRoute,
  'express-rate-limit'(options) {
    const limit = require('express-rate-limit').rateLimit({ store: new SlidingStore(options) });
    return serve(express().use(limit, (_req, res) => res.end()));
  },
  async Nest(options) {
    const storage = new SlidingStorage(options);
    return (await serveNest(ThrottlerModule.forRoot({ throttlers: [{ limit: 5, ttl: 1000 }], storage }))).ask;
  },
};

/** The policy of the limiter that decides a request. */
async function policyBehind(ask) {
  const consume = jest.spyOn(Limiter.prototype, 'consume').mockClear();
  expect((await ask()).status).toBe(200);
  return policyOf(consume.mock.contexts[0]);
}

test.each(Object.keys(HOSTS))('in %s maxWaitMs defaults to four timeouts', async (host) => {
  for (const [options, expected] of [
    [{}, 2000],
    [{ timeoutMs: '100' }, 400],
    [{ timeoutMs: 2 ** 31 - 1 }, 2 ** 31 - 1],
    [{ maxWaitMs: 50 }, 50],
    [{ maxWaitMs: Infinity }, Infinity],
  ]) {
    const ask = await HOSTS[host]({ store: 'memory', ...options });
    expect((await policyBehind(ask)).maxWaitMs).toBe(expected);
  }
});

test('a Fastify route inherits maxWaitMs and outageShare from the plugin or its ready limiter', async () => {
  const inherited = { store: 'memory', maxWaitMs: 70, outageShare: 0.25 };
  for (const options of [inherited, { limiter: open(1, 1, inherited) }])
    expect(await policyBehind(await fastifyRoute(options))).toMatchObject(inherited);
});
