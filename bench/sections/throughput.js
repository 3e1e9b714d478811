const { drawThroughput } = require('../charts');
const { PEERS } = require('../contenders');
const { inTurns, OURS, printRates, trial } = require('../rounds');

module.exports = async ({ redis, rounds, charts }) => {
  for (const inFlight of [512, 64, 1]) {
    const title = `Redis, ${inFlight} in flight`;
    const names = [OURS, ...Object.keys(PEERS), 'sorted-set MULTI'];
    const results = await inTurns(title, rounds, names, (name) =>
      trial('load', { name, urls: [redis.url], inFlight }),
    );
    printRates(title, results, {
      'p99, ms': 'p99Ms',
      'Node CPU, µs': 'nodeMicros',
      'Redis CPU, µs': 'redisMicros',
    });
    if (charts && inFlight === 512) drawThroughput(results);
  }
};
