// This limiter alone, under other kinds of work.

const { inTurns, printTable, ratio, spread, trial, typical } = require('../rounds');

const PLAIN = 'One window, 10,000 ids';
const windows = (second, hour) => [
  { limit: second, windowInSeconds: 1 },
  { limit: hour, windowInSeconds: 3600 },
];
const SHAPES = {
  [PLAIN]: {},
  '`isAllowed`': { method: 'isAllowed' },
  '100,000 ids': { idCount: 100_000 },
  '500 ids, whose logs are lists': { idCount: 500 },
  'A 1 s window, where each call expires a hit': { seconds: 1 },
  'A second and an hour, limits not reached': { windows: windows(1000, 100_000) },
  '10 a second and 1,000 an hour': { windows: windows(10, 1000), mayDeny: true },
};

module.exports = async ({ redis, rounds }) => {
  const title = 'Other work, 512 in flight';
  const measure = (shape) =>
    trial('load', { name: 'sliding-limiter', urls: [redis.url], inFlight: 512, ...SHAPES[shape] });
  const results = await inTurns(title, rounds, Object.keys(SHAPES), measure);
  const rows = Object.entries(results).map(([shape, { rate, redisMicros }]) => [
    shape,
    spread(rate),
    ratio(rate, results[PLAIN].rate),
    typical(redisMicros),
    ratio(redisMicros, results[PLAIN].redisMicros),
  ]);
  printTable(title, ['Work', 'A second', 'To the first', 'Redis CPU, µs', 'To the first'], rows);
};
