// How long Redis spends on its slowest refunds, while most of a long log is refunded.

const assert = require('node:assert');
const RateLimiter = require('../../..');
const { startClockProxy } = require('../../../__test__/support/proxy');
const { inTurn } = require('../../../__test__/support/util');
const { withOwnRedis } = require('./own-redis');

/** A block holds 20 hits, so this empties two blocks of every three. */
const isRefunded = (_, index) => index % 60 >= 20;

module.exports = withOwnRedis(async (server, { hits }) => {
  const clock = { now: Date.now() };
  const { url } = await startClockProxy(server, clock);
  const limiter = new RateLimiter(hits, 86_400, { redis: url, onStoreError: 'throw', timeoutMs: 20_000 });
  const decisions = await inTurn(hits, () => {
    clock.now++;
    return limiter.consume('a');
  });
  await server.client.config('SET', 'slowlog-log-slower-than', 500, 'slowlog-max-len', hits);
  await server.client.slowlog('RESET');
  const refunded = decisions.filter(isRefunded);
  for (const decision of refunded) await limiter.refund(decision);
  assert.strictEqual((await limiter.peek('a')).count, hits - refunded.length);
  const calls = await server.client.slowlog('GET', hits);
  return { longestMs: calls.reduce((most, [, , micros]) => Math.max(most, micros), 500) / 1000 };
});
