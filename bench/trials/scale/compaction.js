// How long Redis spends on its slowest refunds, while refunds empty blocks at both ends of a long log and in its middle.

const assert = require('node:assert');
const RateLimiter = require('../../..');
const { startClockProxy } = require('../../../__test__/support/proxy');
const { inTurn } = require('../../../__test__/support/util');
const { withOwnRedis } = require('./own-redis');

const STRETCH = 20_000;
/** A block holds 20 hits, so this empties two blocks of every three in each stretch. */
const isRefunded = (_, index, { length }) =>
  index % 60 >= 20 &&
  [0, (length - STRETCH) / 2, length - STRETCH].some((from) => index >= from && index < from + STRETCH);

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
