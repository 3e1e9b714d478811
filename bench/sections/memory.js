const { inTurns, OURS, printRates, printTable, spread, trial } = require('../rounds');
const { NAMES } = require('../trials/memory');

module.exports = async ({ rounds }) => {
  const title = 'In memory, awaited, logs of 100';
  printRates(title, await inTurns(title, rounds, NAMES, (name) => trial('memory', { name })), {
    'ns a call': 'nanos',
  });

  const million = 'In memory, 1,000,000 ids with one hit each';
  const { bytes, growthMs, expiryMs } = (await inTurns(million, rounds, [OURS], () => trial('million')))[
    OURS
  ];
  const head = ['Resident bytes an id', 'Longest pause in growth, ms', 'In expiry, ms'];
  printTable(million, head, [[bytes, growthMs, expiryMs].map(spread)]);
};
