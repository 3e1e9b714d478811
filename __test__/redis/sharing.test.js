// Which limiters share a count, and under which keys.

const { inProcess } = require('../support/processes');
const { startRedis } = require('../support/redis');
const { open, PATIENT, strictRedis } = require('../support/stores');
const { admitted, atOnce, inTurn, until } = require('../support/util');

let server;
beforeAll(async () => {
  server = await startRedis();
});
beforeEach(() => server.client.flushall());
const make = (limit, seconds, options) => open(limit, seconds, { redis: server.url, ...PATIENT, ...options });

test('4 processes that each make 1,000 calls at once admit 5 in all', async () => {
  const burst = async (Limiter, options) => {
    const limiter = new Limiter(5, 60, options);
    // Each joins a count and waits for the others, so that the bursts overlap.
    const barrier = new Limiter(4, 60, options);
    await barrier.consume('ready');
    while ((await barrier.peek('ready')).count < 4);
    return Promise.all(Array.from({ length: 1000 }, () => limiter.isAllowed('a')));
  };
  const options = strictRedis(server.url);
  const runs = await atOnce(4, () => inProcess(burst, options));
  expect(admitted(runs.flatMap(({ result }) => result))).toBe(5);
});

test('hosts whose clocks differ by 30 s admit the limit in all', async () => {
  const spend = async (Limiter, { options, skewMs }) => {
    const { now } = Date;
    Date.now = () => now() + skewMs;
    const limiter = new Limiter(4, 25, options);
    return Promise.all(Array.from({ length: 4 }, () => limiter.consume('a')));
  };
  const options = strictRedis(server.url);
  const runs = await inTurn(2, (index) => inProcess(spend, { options, skewMs: index * 30_000 }));
  expect(runs.map(({ result }) => admitted(result))).toEqual([4, 0]);
});

test.each([
  ['equal policies', [5, 60], [5, 60], 2],
  ['one name, as the limit changes', [5, 60, { name: 'a' }], [9, 60, { name: 'a' }], 2],
  ['different limits', [5, 60], [9, 60], 1],
  ['different names', [5, 60, { name: 'a' }], [5, 60, { name: 'b' }], 1],
  ['one name with different windows', [5, 60, { name: 'a' }], [5, 61, { name: 'a' }], 1],
  ['different prefixes', [5, 60], [5, 60, { prefix: 'x:' }], 1],
])('%s', async (_, first, second, count) => {
  await make(...first).consume('a');
  expect((await make(...second).consume('a')).count).toBe(count);
});

test("no choice of name and id spells another's key", async () => {
  const parts = [
    'a',
    'a:60000:a',
    'a:60000',
    '60000:a',
    'a%3a60000',
    '{a}',
    '%7ba%7d',
    '\ud800',
    '\ufffd',
    '%ud800',
  ];
  const limiters = parts.map((name) => make(1, 60, { name }));
  const decisions = await Promise.all(limiters.flatMap((limiter) => parts.map((id) => limiter.consume(id))));
  expect(admitted(decisions)).toBe(parts.length ** 2);
});

test('a huge id takes a short key', async () => {
  await make(1, 60).consume('x'.repeat(1_000_000));
  expect(await server.client.keys('*')).toEqual([expect.stringMatching(/^sl:v1:1\/60000:60000#[\w-]{43}$/)]);
});

test('limiters with one target share one connection, until the last is closed', async () => {
  const limiters = [make(1, 60), make(2, 60), make(3, 60, { redis: { port: server.port } })];
  await atOnce(3, (index) => limiters[index].ready());
  expect(await server.otherClients()).toBe(1);
  await atOnce(2, (index) => limiters[index].close());
  expect((await limiters[2].consume('a')).degraded).toBe(false);
  await limiters[2].close();
  await until(async () => (await server.otherClients()) === 0);
});
