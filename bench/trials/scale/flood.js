// More calls of `acquire` than may wait, while a permit is held whose lease is shorter than the queue.

const { ConcurrencyLimiter } = require('../../..');
const { startDistantProxy } = require('../../../__test__/support/proxy');
const { atOnce } = require('../../../__test__/support/util');
const { withOwnRedis } = require('./own-redis');

module.exports = withOwnRedis(async (server, { count }) => {
  const { url } = await startDistantProxy(server, 100);
  const limiter = new ConcurrencyLimiter(1, {
    redis: url,
    leaseSeconds: 9,
    timeoutMs: 20_000,
    onStoreError: 'deny',
  });
  const { signal } = await limiter.acquire('job');
  const flood = atOnce(count, () => limiter.acquire('job'));
  const { pending } = limiter.stats();
  await flood;
  return { pending, megabytes: process.resourceUsage().maxRSS / 1000, lost: Number(signal.aborted) };
});
