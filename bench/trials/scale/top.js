const assert = require('node:assert');
const path = require('node:path');
const RateLimiter = require('../../..');
const { bin } = require('../../../package.json');
const { run } = require('../../../__test__/support/processes');
const { atOnce, inTurn } = require('../../../__test__/support/util');
const { redisUsage } = require('../../redis-usage');
const { withOwnRedis } = require('./own-redis');

const AT_ONCE = 1000;

module.exports = withOwnRedis(async (server, { count }) => {
  const limiter = new RateLimiter(100, 3600, { redis: server.url, onStoreError: 'throw', timeoutMs: 20_000 });
  await inTurn(count / AT_ONCE, (round) =>
    atOnce(AT_ONCE, (index) => limiter.consume(`user:${round}:${index}`)),
  );
  await limiter.consume('user:7:7');
  const [before, start] = [await redisUsage([server.client]), performance.now()];
  const command = path.join(__dirname, '../../..', bin['sliding-limiter']);
  const { stdout } = await run(process.execPath, [command, 'top', '--json', '--redis', server.url]);
  const seconds = (performance.now() - start) / 1000;
  assert.strictEqual(JSON.parse(stdout)[0].id, 'user:7:7');
  return { seconds, redisSeconds: ((await redisUsage([server.client])).micros - before.micros) / 1e6 };
});
