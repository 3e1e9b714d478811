// Work that must stay calm however much of it there is: held permits, long lines, compaction and `top`.

const { inTurns, printTable, rowByRow, spread, trial } = require('../rounds');

/** A row whose trial runs on each of `inputs`, and gives the figures that `columns` names. */
function row(key, title, inputs, columns) {
  async function measure({ rounds }) {
    const results = await inTurns(title, rounds, Object.keys(inputs), (name) =>
      trial(`scale/${key}`, inputs[name]),
    );
    const cells = (figures) => Object.values(columns).map((figure) => spread(figures[figure]));
    const lines = Object.entries(results).map(([name, figures]) => [name, ...cells(figures)]);
    printTable(title, ['Work', ...Object.keys(columns)], lines);
    return [];
  }
  return { key, measure };
}

module.exports = rowByRow([
  row(
    'renewals',
    'Held permits, one an id',
    {
      '10,000': { count: 10_000, onStoreError: 'memory' },
      '100,000': { count: 100_000, onStoreError: 'memory' },
      "100,000, under 'deny'": { count: 100_000, onStoreError: 'deny' },
    },
    {
      'Bytes a permit': 'bytes',
      'Longest stall, ms': 'heldMs',
      'In an outage': 'outageMs',
      'After it': 'recoveryMs',
    },
  ),
  row(
    'flood',
    'A flood of acquire, with Redis 100 ms away',
    { '600,000': { count: 600_000 } },
    { Pending: 'pending', 'Peak memory, MB': 'megabytes', 'Held permits lost': 'lost' },
  ),
  row(
    'line',
    'Waiters for one permit, in memory',
    { '20,000': { count: 20_000 }, '160,000': { count: 160_000 } },
    { 'Served, ms': 'servedMs', 'Aborted one by one, ms': 'abortedMs' },
  ),
  row(
    'compaction',
    'Refunds that empty blocks of a long log',
    { '133,000 hits': { hits: 133_000 }, '1,000,000 hits': { hits: 1_000_000 } },
    { 'Longest script call, ms': 'longestMs' },
  ),
  row(
    'top',
    'The command top',
    { '300,000 ids': { count: 300_000 } },
    { Seconds: 'seconds', "Redis's CPU, s": 'redisSeconds' },
  ),
]);
