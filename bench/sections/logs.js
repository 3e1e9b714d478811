// Redis's own time for a decision, by the length of the log.

const assert = require('node:assert');
const RateLimiter = require('../..');
const { startClockProxy } = require('../../__test__/support/proxy');
const { admitted, atOnce, inTurn } = require('../../__test__/support/util');
const { inTurns, printTable, ratio, spread } = require('../rounds');

const LENGTHS = [100, 1000, 100_000];
const HOUR = 3600;
const [COPIES, CALLS_PER_COPY] = [128, 20];
const KEY = `sl:v1:log:${HOUR * 1000}:`;

module.exports = async ({ redis, rounds }) => {
  // A set clock fills a log faster than one entry a millisecond, and can jump an hour.
  const clock = { now: Date.now() - 1000_000 };
  const start = clock.now;
  const options = { name: 'log', denyCacheMs: 0, onStoreError: 'throw', timeoutMs: 20_000 };
  const timed = new RateLimiter(1e6, HOUR, { ...options, redis: (await startClockProxy(redis, clock)).url });
  const limiter = new RateLimiter(1e6, HOUR, { ...options, redis: redis.url });
  await redis.client.flushall();
  console.error('Filling a log of 100,000 entries');
  const [dumps, charges] = [{}, []];
  while (charges.length < 100_000) {
    clock.now++;
    if (LENGTHS.includes(charges.push(await timed.consume('full')))) {
      dumps[charges.length] = await redis.client.dumpBuffer(`${KEY}full`);
    }
  }

  async function scriptMicros(task) {
    await redis.client.config('RESETSTAT');
    await task();
    return (await redis.commandStats('evalsha')).usec;
  }
  async function perDecision(limit, expected) {
    const pass = async () =>
      assert.strictEqual(admitted(await atOnce(COPIES, (id) => limiter.consume(id, { limit }))), expected);
    return (await scriptMicros(() => inTurn(CALLS_PER_COPY, pass))) / COPIES / CALLS_PER_COPY;
  }
  const title = "Redis's script time by log length, µs a decision";
  const results = await inTurns(title, rounds, LENGTHS, async (length) => {
    await inTurn(COPIES, (id) => redis.client.restore(KEY + id, 0, dumps[length], 'REPLACE'));
    return {
      denied: await perDecision(length, 0),
      allowed: await perDecision(length + CALLS_PER_COPY, COPIES),
    };
  });
  const cells = (figures, kind) => [spread(figures[kind]), ratio(figures[kind], results[100][kind])];
  const rows = LENGTHS.map((length) => [
    length.toLocaleString('en'),
    ...cells(results[length], 'allowed'),
    ...cells(results[length], 'denied'),
  ]);
  printTable(title, ['Entries', 'Allowed', 'To 100', 'Denied', 'To 100'], rows);

  const RARE = {
    'A refund from the middle': () => timed.refund(charges.splice(50_000, 1)[0]),
    'A denial that must wait for half the log': () => timed.consume('full', { limit: 50_000 }),
    'The first call after nine tenths expired': () => {
      clock.now = start + HOUR * 1000 + 90_000;
      return timed.consume('full');
    },
  };
  const rare = await inTurns('Rare calls', rounds, Object.keys(RARE), async (name) => {
    await redis.client.restore(`${KEY}full`, 0, dumps[100_000], 'REPLACE');
    clock.now = start + 100_000;
    return { micros: await scriptMicros(RARE[name]) };
  });
  const rareRows = Object.entries(rare).map(([name, { micros }]) => [name, spread(micros)]);
  printTable('Rare calls on a log of 100,000', ['Call', "Redis's script time, µs"], rareRows);
  await Promise.all([timed.close(), limiter.close(), redis.client.flushall()]);
};
