// On a platform that freezes the process once its handler's promise resolves, nothing may be left to do by then.

const { Hono } = require('hono');
const { countOf, open: openPermits } = require('../concurrency/support');
const { FRAMEWORKS } = require('../support/apps');
const { stopLater } = require('../support/cleanup');
const { inProcess } = require('../support/processes');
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

let [options, limiter, permits, metered, limited] = [];
beforeEach(async () => {
  options = strictRedis((await startRedis()).url);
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

// In a process of its own, since Jest cannot load what Fastify's `inject` needs.
test.each(['Express', 'Fastify'])('settled() waits for %s on Lambda', async (name) => {
  const invoke = async (Limiter, { name, event, options }) => {
    const [limiter, permits] = [new Limiter(1e6, 600, options), new Limiter.ConcurrencyLimiter(1, options)];
    const actualCost = () => require('node:timers/promises').setTimeout(50, 5000);
    const metered = { limiter, key: () => 'a', cost: () => 100, actualCost };
    const adapter = require(`sliding-limiter/${name.toLowerCase()}`);
    const limited = adapter.concurrencyLimit({ limiter: permits });
    const handlers = {
      Express: (app = require('express')()) =>
        require('serverless-http')(app.use(limited, adapter.rateLimit(metered), (_, res) => res.end())),
      Fastify: (app = require('fastify')().addHook('onRequest', limited)) =>
        require('@fastify/aws-lambda')(app.register(adapter, metered).get('/', async () => 'text')),
    };
    const { statusCode } = await handlers[name]()(event, {});
    await require('sliding-limiter/http').settled();
    console.log(JSON.stringify([statusCode, permits.stats().allowed]));
    process.exit();
  };
  expect((await inProcess(invoke, { name, event: eventFor('GET'), options })).result).toEqual([200, 1]);
  expect(await countOf(permits, '192.0.2.1')).toBe(0);
  await expectNothingLeft();
});
