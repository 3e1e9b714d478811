// The fixture is frozen: every release must read it as this one does.

const { keys, members } = require('../redis/formats/permits-c1.json');
const { startRedis } = require('../support/redis');
const { strictRedis } = require('../support/stores');
const { askReleased, countOf, open } = require('./support');

test.each(keys)('reads and writes $key', async ({ limit, name, id, key }) => {
  const { client, url } = await startRedis();
  for (const [token, score] of Object.entries(members)) await client.zadd(key, score, token);
  const before = Date.now();
  const permit = await open(limit, { ...strictRedis(url), prefix: undefined, name }).acquire(id);
  expect([permit.count, await client.keys('*')]).toEqual([2, [key]]);
  const tokens = await client.zrange(key, 0, -1);
  expect(tokens).toEqual(['barred', expect.any(String), 'held']);
  const leaseStart = (await client.zscore(key, tokens[1])) - 30_000;
  expect(leaseStart).toBeGreaterThanOrEqual(before);
  expect(leaseStart).toBeLessThanOrEqual(Date.now());
  expect(await client.pttl(key)).toBeGreaterThan(0);
});

test('the released script shares permits with this one, as in a rolling deploy', async () => {
  const server = await startRedis();
  const limiter = open(2, { ...strictRedis(server.url), prefix: undefined });
  const released = (...words) => askReleased(server, 'sl:c1:2:a', 30_000, ...words);
  const permit = await limiter.acquire('a');
  expect(await released(2, 'first', 2, 'second')).toEqual([2, -2]);
  expect(await limiter.acquire('a')).toMatchObject({ allowed: false, count: 2 });
  await permit.release();
  expect(await released('renew', 'first', 'abandon', 'first')).toEqual([1, 0]);
  expect(await countOf(limiter, 'a')).toBe(0);
});
