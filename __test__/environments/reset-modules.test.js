// As under Jest's `resetModules: true`, with the package required at the top of the file.

const RateLimiter = require('sliding-limiter');
const { startRedis, stoppedRedis } = require('../support/redis');
const { strictRedis, track } = require('../support/stores');

beforeEach(() => jest.resetModules());

test('the parts that load late work with those that were loaded before', async () => {
  const options = strictRedis((await startRedis()).url);
  const quota = track(new RateLimiter.Quota(5, 'year', { ...options, name: 'it', overrides: true }));
  await quota.refund(await quota.consume('a', { cost: 3 }), 1);
  expect((await quota.usage('a')).count).toBe(2);

  const down = strictRedis((await stoppedRedis()).url);
  const permits = track(new RateLimiter.ConcurrencyLimiter(1, down));
  for (const call of [() => track(new RateLimiter(1, 1, down)).reset('a'), () => permits.acquire('a')])
    await expect(call()).rejects.toBeInstanceOf(RateLimiter.RateLimiterError);
});
