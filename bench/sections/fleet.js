// The headline: an ordinary fleet, whose calls come one at a time, for ids that are new or return after seconds.

const { NO_LIMITER } = require('../contenders');
const { inTurns, narrowed, OURS, printTable, ratio, spread, trial } = require('../rounds');

const PEERS = [
  'rate-limit-redis, node-redis',
  'rate-limiter-flexible, ioredis',
  'async-ratelimiter, ioredis',
];
/** The warm-up outlasts the window, so that hits and keys expire as fast as they come. */
const WORK = { limit: 100, seconds: 60, perSecond: 4000, warmUpMs: 65_000, measureMs: 10_000 };
const FIGURES = {
  'Median, ms': 'p50Ms',
  'p99, ms': 'p99Ms',
  'Node CPU, µs': 'nodeMicros',
  'Redis CPU, µs': 'redisMicros',
};

module.exports = async ({ redis, rounds, only }) => {
  const title = 'A fleet of four processes, each offered 1,000 calls a second';
  const peers = narrowed(PEERS, only);
  const results = await inTurns(title, rounds, [OURS, ...peers, NO_LIMITER], (name) =>
    trial('fleet', { name, url: redis.url, ...WORK, ...(name === NO_LIMITER ? { warmUpMs: 5000 } : {}) }),
  );
  const cells = (figures) => Object.values(FIGURES).map((figure) => spread(figures[figure]));
  const rows = Object.entries(results).map(([name, figures]) => [name, ...cells(figures)]);
  printTable(title, ['Contender', ...Object.keys(FIGURES)], rows);
  return peers.map((peer) => {
    const against = (figure) => ratio(results[OURS][figure], results[peer][figure]);
    const cpu = `${against('nodeMicros')} the Node CPU, ${against('redisMicros')} the Redis CPU`;
    return [title, `${against('p50Ms')} the median, ${cpu}`, peer];
  });
};
