const {
  inTurns,
  narrowed,
  OURS,
  printRates,
  printTable,
  ratio,
  rowByRow,
  spread,
  trial,
} = require('../rounds');
const { NAMES } = require('../trials/memory');

const PEER = NAMES.find((name) => name.startsWith('express-rate-limit'));

async function steady({ rounds, only }) {
  const title = 'In memory, 10,000 ids, awaited';
  const results = await inTurns(title, rounds, narrowed(NAMES, only), (name) => trial('memory', { name }));
  printRates(`Steady state: ${title}`, results, { 'ns a call': 'nanos' });
  const own = PEER in results ? NAMES.filter((name) => name.startsWith(OURS)) : [];
  return own.map((name) => [
    `${title}: ${name}`,
    `${ratio(results[name].rate, results[PEER].rate)} the rate`,
    PEER,
  ]);
}

async function million({ rounds }) {
  const title = 'In memory, 1,000,000 ids with one hit each';
  const { bytes, growthMs, expiryMs } = (await inTurns(title, rounds, [OURS], () => trial('million')))[OURS];
  const head = ['Resident bytes an id', 'Longest pause in growth, ms', 'In expiry, ms'];
  printTable(title, head, [[bytes, growthMs, expiryMs].map(spread)]);
  const longest = growthMs.map((ms, round) => Math.max(ms, expiryMs[round]));
  return [[title, `longest pause ${spread(longest)} ms`, '']];
}

module.exports = rowByRow([
  { key: 'steady', measure: steady },
  { key: 'million', measure: million },
]);
