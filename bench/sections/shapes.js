// This limiter alone under other kinds of work, against the headline's, in the steady state.

const { PLAN, QUOTA } = require('../contenders');
const { inTurns, OURS, printTable, ratio, spread, trial, typical } = require('../rounds');
const { WINDOW_MS } = require('../steady-state');

const PLAIN = { title: 'One window, 10,000 ids' };
const BUCKET = { algorithm: 'bucket', showLogs: false };
const ROWS = [
  { key: 'bucket', title: 'A bucket that refills between calls', work: BUCKET },
  { key: 'draining-bucket', title: 'A bucket that does not', work: { ...BUCKET, limit: 20, burst: 1e9 } },
  {
    key: 'quota',
    title: 'A quota in 50 zones, with 1,000 overrides',
    work: { name: QUOTA, showLogs: false },
  },
  { key: 'plan', title: 'A group of the log and that quota', work: { name: PLAN, showLogs: false } },
  {
    key: 'lone-quota',
    title: 'That quota on 1,000 ids, with 1 in flight',
    work: { name: QUOTA, showLogs: false, inFlight: 1, idCount: 1000 },
  },
  { key: 'long-logs', title: 'Logs of about 1,000 hits', work: { idCount: 1000, hitsPerId: 1000 } },
  {
    key: 'two-windows',
    title: 'Two windows: 10 in 0.1 s, and 1,000 in 2 s',
    // As with a second and an hour, the long window holds more hits than the short one's limit.
    work: {
      windows: [
        { limit: 10, windowInSeconds: 0.1 },
        { limit: 1000, windowInSeconds: WINDOW_MS / 1000 },
      ],
      mayDeny: true,
      denyCacheMs: 0,
    },
  },
  {
    key: 'at-limit',
    title: 'Ids at their limit of 10, with no denial cache',
    work: { limit: 10, mayDeny: true, denyCacheMs: 0 },
  },
  {
    key: 'old-keys',
    title: 'The first work, from its 6th window to its 9th',
    // Expired hits may stay in a key for several windows, and removing them has a cost too.
    work: { warmUpMs: 5 * WINDOW_MS, measureMs: 4 * WINDOW_MS },
  },
];

module.exports = async ({ redis, rounds, rows }) => {
  const heading = 'Steady state: other work, 512 in flight';
  const works = Object.fromEntries([PLAIN, ...rows].map(({ title, work }) => [title, work]));
  const results = await inTurns(heading, rounds, Object.keys(works), (title) =>
    trial('load', { name: OURS, urls: [redis.url], showLogs: true, ...works[title] }),
  );
  const toFirst = (title, figure) => ratio(results[title][figure], results[PLAIN.title][figure]);
  printTable(
    heading,
    [
      'Work',
      'A second',
      'To the first',
      'Redis CPU, µs',
      'Script calls',
      'Ids',
      'Denied, %',
      'Live entries',
      'Expired entries',
    ],
    Object.entries(results).map(([title, figures]) => [
      title,
      spread(figures.rate),
      toFirst(title, 'rate'),
      ...['redisMicros', 'scriptCalls', 'ids', 'deniedPercent', 'liveEntries', 'expiredEntries'].map((it) =>
        figures[it] ? typical(figures[it]) : '',
      ),
    ]),
  );
  return rows.map(({ title }) => [title, `${toFirst(title, 'rate')} the rate`, 'ours, on the first work']);
};
module.exports.ROWS = ROWS;
