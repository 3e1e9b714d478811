const { startCluster } = require('../../__test__/support/topologies');
const { inTurns, OURS, printRates, trial } = require('../rounds');

const NAMES = [OURS, 'rate-limiter-flexible', 'rate-limiter-flexible, auto-pipelined'];

module.exports = async ({ rounds }) => {
  const title = 'A cluster of three primaries, 512 in flight';
  const { nodes } = await startCluster();
  const settings = { urls: nodes.map(({ url }) => url), cluster: true, inFlight: 512 };
  const results = await inTurns(title, rounds, NAMES, (name) => trial('load', { name, ...settings }));
  printRates(title, results, { 'Node CPU, µs': 'nodeMicros', 'Redis CPU, µs': 'redisMicros' });
  await Promise.all(nodes.map((node) => node.kill()));
};
