// The event loop's longest stall while permits are held, through an outage that outlasts their lease.

const assert = require('node:assert');
const { monitorEventLoopDelay } = require('node:perf_hooks');
const { setTimeout: sleep } = require('node:timers/promises');
const { ConcurrencyLimiter } = require('../../..');
const { atOnce, inTurn } = require('../../../__test__/support/util');
const { withOwnRedis } = require('./own-redis');

const LEASE_MS = 15_000;
const AT_ONCE = 1000;

function heapBytes() {
  gc();
  return process.memoryUsage().heapUsed;
}

async function longestStall(ms) {
  const delays = monitorEventLoopDelay({ resolution: 1 });
  delays.enable();
  await sleep(ms);
  return delays.max / 1e6;
}

module.exports = withOwnRedis(async (server, { count, onStoreError }) => {
  const limiter = new ConcurrencyLimiter(1, {
    redis: server.url,
    leaseSeconds: LEASE_MS / 1000,
    onStoreError,
  });
  await limiter.on('degraded', () => {}).ready();
  const before = heapBytes();
  const acquire = (round) => atOnce(AT_ONCE, (index) => limiter.acquire(`job:${round}:${index}`));
  const permits = await inTurn(count / AT_ONCE, acquire);
  const bytes = (heapBytes() - before) / count;
  const heldMs = await longestStall(0.7 * LEASE_MS);
  assert.deepStrictEqual(
    [permits.flat().length, limiter.stats().held, limiter.stats().degraded],
    [count, count, 0],
  );
  await server.kill();
  const outageMs = await longestStall(1.1 * LEASE_MS);
  // Starting a process stalls this one, so the watch begins after that.
  await server.start();
  const recoveryMs = await longestStall(0.5 * LEASE_MS);
  assert.strictEqual(await server.client.dbsize(), onStoreError === 'deny' ? 0 : count);
  return { bytes, heldMs, outageMs, recoveryMs };
});
