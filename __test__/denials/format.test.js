// What docs/internals/storage.md says of denials. Stored data depends on it, so these values never change.

const { startClockProxy } = require('../support/proxy');
const { startRedis } = require('../support/redis');
const { open, PATIENT } = require('../support/stores');
const { inTurn } = require('../support/util');

const NOW = Date.UTC(2100, 0, 1, 0, 2);
const KEY = 'sl:v1:a%3ab:60000!denials:13674816';
const LONG = 'x'.repeat(257);
const HASH = require('node:crypto').createHash('sha256').update(LONG, 'utf16le').digest('base64url');
const FIELDS = { ada: '3 3', [`${'x'.repeat(64)}…#${HASH}`]: '1 1' };

async function setUp() {
  const server = await startRedis();
  const { url } = await startClockProxy(server, { now: NOW });
  return [server.client, open(0, 60, { redis: url, name: 'a:b', trackDenials: true, ...PATIENT })];
}

test('writes version 1', async () => {
  const [client, limiter] = await setUp();
  await inTurn(4, (index) => limiter.consume(index < 3 ? 'ada' : LONG));
  await limiter.close();
  expect([await client.keys('*'), await client.hgetall(KEY)]).toEqual([[KEY], FIELDS]);
  const expiry = Date.now() + (await client.pttl(KEY));
  expect(Math.abs(expiry - Date.UTC(2100, 0, 1, 1))).toBeLessThan(30_000);
});

test('reads version 1, and passes over a damaged field', async () => {
  const [client, limiter] = await setUp();
  await client.hset(KEY, { ada: '2 7', bad: 'text' });
  await client.hset('sl:v1:a%3ab:60000!denials:13674805', { ada: '1 1', bob: '5 5' });
  await client.hset('sl:v1:a%3ab:60000!denials:13674804', { old: '9 9' });
  expect(await limiter.topDenied()).toEqual([
    { id: 'ada', denials: 8 },
    { id: 'bob', denials: 5 },
  ]);
});
