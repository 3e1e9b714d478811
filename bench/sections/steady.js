// This limiter beside its peers on Redis, with as many calls as they can take, in the steady state.

const { startCluster } = require('../../__test__/support/topologies');
const { drawThroughput } = require('../charts');
const { FLOOR, PEERS } = require('../contenders');
const { COSTS, fastest, inTurns, median, narrowed, OURS, printRates, ratio, trial } = require('../rounds');

const ALL = Object.keys(PEERS);
/** Those that can be the fastest. The first row, which has them all, shows how far the rest trail. */
const LEADERS = ALL.filter((name) => /^rate-limit.*(ioredis|node-redis)$/.test(name));

const ROWS = [
  { key: '512', title: '10,000 ids, 512 in flight', peers: ALL, floor: true },
  { key: '64', title: '10,000 ids, 64 in flight', peers: LEADERS, floor: true, work: { inFlight: 64 } },
  {
    key: '1',
    title: '1,000 ids, 1 in flight',
    peers: LEADERS,
    floor: true,
    work: { inFlight: 1, idCount: 1000 },
  },
  {
    key: 'one-id',
    title: 'One id, 512 in flight',
    peers: LEADERS.filter((name) => name.endsWith('node-redis')),
    work: { idCount: 1 },
  },
  {
    key: 'cluster',
    title: 'A cluster of three primaries, 512 in flight',
    peers: ALL.filter((name) => name.startsWith('rate-limiter-flexible')),
    work: { cluster: true },
  },
  {
    key: 'flood',
    title: 'One id flooding past a limit of 100, 512 in flight',
    peers: ['rate-limit-redis, node-redis', 'rate-limiter-flexible, in-memory block'],
    work: { idCount: 1, limit: 100, mayDeny: true },
  },
];

/** Ours against the fastest peer, and against the one that costs Redis least. */
function summarize({ title, peers, work }, results) {
  const peer = fastest(results, peers);
  if (!peer) return [];
  const against = (name, figure) => ratio(results[OURS][figure], results[name][figure]);
  const rate = `${against(peer, 'rate')} the rate`;
  // A flood's denials do not reach Redis.
  if (work?.mayDeny) return [[title, rate, peer]];
  const costs = `${against(peer, 'p99Ms')} the p99, ${against(peer, 'redisMicros')} the Redis CPU`;
  const redisCpu = (name) => median(results[name].redisMicros);
  const [lightest] = peers.filter((name) => name in results).sort((a, b) => redisCpu(a) - redisCpu(b));
  const lines = [[title, `${rate}, ${costs}`, peer]];
  if (lightest !== peer) lines.push(['', `${against(lightest, 'redisMicros')} the Redis CPU`, lightest]);
  return lines;
}

module.exports = async ({ redis, rounds, rows, only, charts }) => {
  const [increx] = await redis.client.command('INFO', 'INCREX');
  if (!increx) console.log('\nThis server has no INCREX, which came with Redis 8.8, so no floor is shown.');
  const summary = [];
  for (const row of rows) {
    const { key, title, peers, floor, work } = row;
    const nodes = work?.cluster ? (await startCluster()).nodes : [];
    const urls = (work?.cluster ? nodes : [redis]).map(({ url }) => url);
    const names = narrowed([OURS, ...peers, ...(floor && increx ? [FLOOR] : [])], only);
    const results = await inTurns(title, rounds, names, (name) => trial('load', { name, urls, ...work }));
    await Promise.all(nodes.map((node) => node.kill()));
    printRates(`Steady state: ${title}`, results, COSTS);
    if (charts && key === '512') drawThroughput(results);
    summary.push(...summarize(row, results));
  }
  return summary;
};
module.exports.ROWS = ROWS;
