const { ConcurrencyLimiter } = require('../../..');
const { atOnce } = require('../../../__test__/support/util');

async function timed(task) {
  const start = performance.now();
  await task();
  return performance.now() - start;
}

module.exports = async ({ count }) => {
  const limiter = new ConcurrencyLimiter(1, { store: 'memory' });
  const servedMs = await timed(() => atOnce(count, async () => (await limiter.wait('job')).release()));
  await limiter.acquire('job');
  const controllers = Array.from({ length: count }, () => new AbortController());
  const waits = Promise.allSettled(controllers.map(({ signal }) => limiter.wait('job', { signal })));
  const abortedMs = await timed(() => {
    for (const controller of controllers) controller.abort();
    return waits;
  });
  return { servedMs, abortedMs };
};
