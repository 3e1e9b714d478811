// Redis's instructions a decision, by how long ago the id was last seen.

const assert = require('node:assert');
const { atOnce, inTurn, sleep } = require('../../__test__/support/util');
const { startCountedRedis } = require('../callgrind');
const { CONTENDERS } = require('../contenders');
const { digits, OURS, printTable } = require('../rounds');

const PEER = 'rate-limit-redis, node-redis';
/** Longer than any step of a key's deadline, so that the deadline must move. */
const AWAY_MS = 4000;

const ROWS = [
  { key: 'lone', title: 'One call', atOnceCount: 1, passes: 400 },
  { key: 'batch', title: '128 at once', atOnceCount: 128, passes: 8 },
];

/** Resolves to the instructions a decision, by the kind of id. */
async function measure({ redis, instructionsOf }, name, { atOnceCount, passes }) {
  await redis.client.flushall();
  const open = (seconds) => CONTENDERS[name]({ url: redis.url, limit: 100, seconds, timeoutMs: 20_000 });
  const [minute, brief] = [await open(60), await open((1.5 * AWAY_MS) / 1000)];
  const callCount = atOnceCount * passes;

  async function visit({ call, allowed }, stem, idCount = callCount) {
    const idOf = (pass, at) => `${stem}:${(pass * atOnceCount + at) % idCount}`;
    const results = await inTurn(passes, (pass) => atOnce(atOnceCount, (at) => call(idOf(pass, at))));
    assert.ok(results.flat().every(allowed), 'the limit was reached');
  }
  const counted = async (...work) => (await instructionsOf(() => visit(...work))).instructions / callCount;
  /** Counts a visit, and ends AWAY_MS after it began. */
  const thenAway = async (...work) => (await Promise.all([counted(...work), sleep(AWAY_MS)]))[0];

  const busyCount = Math.max(atOnceCount, 40);
  await visit(minute, 'busy', busyCount);
  const figures = { 'an id just seen': await counted(minute, 'busy', busyCount) };
  figures['a new id'] = await thenAway(minute, 'user');
  figures['an id last seen 4 s ago'] = await counted(minute, 'user');
  await thenAway(brief, 'regular');
  await thenAway(brief, 'regular');
  figures['the same, when its oldest hit has expired'] = await counted(brief, 'regular');
  for (const { limiter, connection } of [minute, brief]) {
    assert.ok(!limiter?.stats().degraded, 'decisions were degraded');
    await (limiter ?? connection).close();
  }
  return figures;
}

module.exports = async ({ rows }) => {
  const server = await startCountedRedis();
  const lines = [];
  for (const row of rows) {
    console.error(`Counting instructions: ${row.title}`);
    const [ours, peer] = [await measure(server, OURS, row), await measure(server, PEER, row)];
    for (const kind of Object.keys(ours)) {
      const thousands = [ours, peer].map((figures) => digits(figures[kind] / 1000));
      lines.push([`${row.title}, ${kind}`, ...thousands, `${digits(ours[kind] / peer[kind])}×`]);
    }
  }
  await server.redis.kill();
  printTable("Redis's instructions a decision, in thousands", ['Work', 'Ours', PEER, 'Ours to it'], lines);
  return lines.map(([work, , , ratio]) => [work, `${ratio} the instructions`, PEER]);
};
module.exports.ROWS = ROWS;
