// The memory store as it grows to a million ids, and as they expire.

const assert = require('node:assert');
const { monitorEventLoopDelay } = require('node:perf_hooks');
const { setTimeout: sleep } = require('node:timers/promises');
const RateLimiter = require('../..');

const IDS = 1_000_000;

/** Leaves out the empty part of V8's heap, which grows by up to 32 MB under any allocating loop. */
function residentBytes() {
  gc();
  const { rss, heapTotal, heapUsed } = process.memoryUsage();
  return rss - heapTotal + heapUsed;
}

/** Returns the longest that one call took, in milliseconds. */
async function fill(limiter, idOf) {
  let longest = 0;
  for (let index = 0; index < IDS; index++) {
    const start = performance.now();
    await limiter.consume(idOf(index));
    longest = Math.max(longest, performance.now() - start);
  }
  return longest;
}

module.exports = async () => {
  let now = 0;
  const make = () => new RateLimiter(5, 60, { store: 'memory', clock: () => now });
  // The code is loaded and compiled first.
  await fill(make(), (index) => `user:${index % 100}`);
  const [limiter, before] = [make(), residentBytes()];
  const growthMs = await fill(limiter, (index) => `user:${index}`);
  const bytes = (residentBytes() - before) / IDS;
  assert.strictEqual(limiter.stats().keys, IDS);

  const delays = monitorEventLoopDelay({ resolution: 1 });
  delays.enable();
  now += 60_000;
  while (limiter.stats().keys > 0) await sleep(250);
  return { bytes, growthMs, expiryMs: delays.max / 1e6 };
};
