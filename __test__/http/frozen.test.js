// On a platform that freezes the process once its handler's promise resolves, nothing may be left to do by then.

const { Hono } = require('hono');
const { settled } = require('sliding-limiter/http');
const { open: openPermits } = require('../concurrency/support');
const { FRAMEWORKS } = require('../support/apps');
const { stopLater } = require('../support/cleanup');
const { startRedis } = require('../support/redis');
const { open, strictRedis } = require('../support/stores');
const { sleep } = require('../support/util');

const eventFor = (method) => ({
  version: '2.0',
  rawPath: '/',
  rawQueryString: '',
  headers: { host: 'example.com' },
  requestContext: { domainName: 'example.com', http: { method, path: '/', sourceIp: '192.0.2.1' } },
});

let [limiter, permits, metered, limited] = [];
beforeEach(async () => {
  const options = strictRedis((await startRedis()).url);
  [limiter, permits] = [open(1e6, 600, options), openPermits(1, options)];
  metered = { limiter, key: () => 'a', cost: () => 100, actualCost: () => sleep(50, 5000) };
  limited = { limiter: permits, key: () => 'a' };
});

async function expectNothingLeft() {
  const left = [limiter.stats().pending, permits.stats().pending, permits.stats().held];
  expect([left, (await limiter.peek('a')).count]).toEqual([[0, 0, 0], 5000]);
}

function honoApp(body) {
  const { concurrencyLimit, rateLimit } = require('sliding-limiter/hono');
  return new Hono().use(concurrencyLimit(limited), rateLimit(metered)).get('/', (c) => c.body(body));
}

test.each([
  ['GET', 'text'],
  ['GET', null],
  ['HEAD', 'text'],
])('Hono on Lambda has settled before it answers a %s with %p', async (method, body) => {
  const { statusCode } = await require('hono/aws-lambda').handle(honoApp(body))(eventFor(method));
  expect(statusCode).toBe(200);
  await expectNothingLeft();
});

test.each([
  ["Cloudflare's", (app, request, lifetime) => app.fetch(request, {}, lifetime)],
  ["Netlify's", (app, request, lifetime) => require('hono/netlify').handle(app)(request, lifetime)],
])('Hono answers first where it has %s waitUntil', async (_, call) => {
  const [work, actualCost] = [[], jest.fn(metered.actualCost)];
  metered.actualCost = actualCost;
  const lifetime = { waitUntil: (promise) => work.push(promise) };
  expect(await (await call(honoApp('text'), new Request('http://example.com/'), lifetime)).text()).toBe(
    'text',
  );
  expect((await limiter.peek('a')).count).toBe(100);
  await Promise.all(work);
  await expectNothingLeft();
});

test.each(Object.keys(FRAMEWORKS))("%s uses Vercel's waitUntil", async (name) => {
  const work = [];
  const { SYMBOL_FOR_REQ_CONTEXT: key } = require('../../node_modules/@vercel/functions/get-context');
  globalThis[key] = { get: () => ({ waitUntil: (promise) => work.push(promise) }) };
  stopLater(() => delete globalThis[key]);
  const ask = await FRAMEWORKS[name].start([metered], () => 200, { concurrency: [limited] });
  await ask();
  await Promise.all(work);
  await expectNothingLeft();
});

test.each([
  [
    'Express',
    () => {
      const { concurrencyLimit, rateLimit } = require('sliding-limiter/express');
      const app = require('express')().use(concurrencyLimit(limited), rateLimit(metered), (_, res) =>
        res.end(),
      );
      return require('serverless-http')(app);
    },
  ],
  [
    'Fastify',
    () => {
      const plugin = require('sliding-limiter/fastify');
      const app = require('fastify')().addHook('onRequest', plugin.concurrencyLimit(limited));
      return require('@fastify/aws-lambda')(app.register(plugin, metered).get('/', async () => 'text'));
    },
  ],
])('settled() waits for %s on Lambda', async (_, makeHandler) => {
  expect((await makeHandler()(eventFor('GET'), {})).statusCode).toBe(200);
  await settled();
  await expectNothingLeft();
});
