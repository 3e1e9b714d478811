// The bytes that one id takes in Redis, by MEMORY USAGE.

const RateLimiter = require('../..');
const { inTurn, sleep } = require('../../__test__/support/util');
const { printTable } = require('../rounds');

const ROWS = [
  ['1 hit', [1000, 60], 1, 1],
  ['1,000 hits', [1000, 60], 1000, 1],
  ["1,000 hits in a sorted set (`layout: 'zset'`)", [1000, 60, { layout: 'zset' }], 1000, 1],
  ['A counter with a limit of 1,000, every slice in use', [1000, 1, { algorithm: 'counter' }], 1000, 1],
  ['A counter with a limit of 10^12, every slice in use', [1e12, 1, { algorithm: 'counter' }], 1000, 1e9],
];

module.exports = async ({ redis }) => {
  const rows = await inTurn(ROWS.length, async (index) => {
    const [name, [limit, seconds, options], hits, cost] = ROWS[index];
    console.error(`Measuring ${name}`);
    await redis.client.flushall();
    const limiter = new RateLimiter(limit, seconds, { redis: redis.url, onStoreError: 'throw', ...options });
    const sizes = await inTurn(hits, async () => {
      await limiter.consume('user:1234', { cost });
      // Hits of one millisecond would share an entry.
      await sleep(2);
      return redis.client.memory('USAGE', await redis.client.randomkey(), 'SAMPLES', 0);
    });
    await limiter.close();
    return [name, Math.max(...sizes).toLocaleString('en')];
  });
  printTable('Redis memory for one id', ['Key', 'Bytes'], rows);
};
