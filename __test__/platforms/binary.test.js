// The native binary, which no other test would miss in memory, since that falls back to wasm.

const path = require('node:path');
const { statuses } = require('../support/apps');
const { startExample } = require('../support/examples');
const { inProcess } = require('../support/processes');
const { startRedis } = require('../support/redis');
const { inTurn, root } = require('../support/util');

test("the memory store runs on this platform's binary, and not on wasm", async () => {
  const { result } = await inProcess(async (Limiter) => {
    const { allowed } = await new Limiter(1, 60, { store: 'memory' }).consume('a');
    return { allowed, engines: Object.keys(require.cache).filter((file) => /\.node$|wasm-bytes/.test(file)) };
  });
  const binary = path.join(root, 'native', `sliding-limiter.${process.env.TEST_PLATFORM}`);
  expect(result).toEqual({ allowed: true, engines: [expect.stringContaining(binary)] });
});

test("the tutorial's server limits on Redis", async () => {
  const redis = await startRedis();
  const { app, ask } = await startExample('examples/express.js', redis);
  const responses = await inTurn(7, () => ask('/api/resource?user=ada'));
  expect(statuses(responses)).toEqual([200, 200, 200, 200, 200, 429, 429]);
  expect(responses.map(({ text }) => JSON.parse(text).currentCount)).toEqual([1, 2, 3, 4, 5, 6, 7]);
  expect([await redis.client.keys('*'), app.stderr]).toEqual([['sl:v1:5/10000:10000:ada'], '']);
});
