const fs = require('node:fs');
const path = require('node:path');
const { root } = require('../../scripts/shell');
const { digits, inTurns, OURS, printTable, spread, trial } = require('../rounds');

const kilobytes = (...parts) => digits(fs.statSync(path.join(root, ...parts)).size / 1000);

module.exports = async ({ rounds }) => {
  const { requireMs, constructMs } = (await inTurns('Start-up', 3 * rounds, [OURS], () => trial('startup')))[
    OURS
  ];
  const binary = fs
    .readdirSync(path.join(root, 'native'))
    .find((name) => name.includes(`${process.platform}-${process.arch}`));
  const row = [
    spread(requireMs),
    spread(constructMs),
    kilobytes('native', binary),
    kilobytes('dist/workerd/engine.wasm'),
  ];
  printTable(
    'Start-up and size',
    ['`require()`, ms', 'First Redis limiter, ms', 'Native binary, kB', 'wasm, kB'],
    [row],
  );
};
