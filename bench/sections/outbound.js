// Calling a vendor from a fleet: how many calls it refuses, and how much of its capacity is used.

const { inTurns, narrowed, OURS, printTable, spread, trial, typical } = require('../rounds');

const SIZE = { limit: 100, windowMs: 2000 };
const GITHUB = { kind: 'github', ...SIZE };
const OPENAI = { kind: 'openai', ...SIZE, tokenLimit: 150_000 };
const MIDDLEWARE = { kind: 'middleware', ...SIZE };
const TOKENS = { kind: 'exact', windowMs: 2000, tokenLimit: 100_000 };

const ROWS = [
  { key: 'github', title: 'Fixed window', vendor: GITHUB },
  { key: 'github-rival', title: 'Fixed window, a steady rival', vendor: GITHUB, rival: 'steady' },
  { key: 'github-early', title: 'Fixed window, an early rival', vendor: GITHUB, rival: 'early' },
  { key: 'openai', title: 'Buckets', vendor: OPENAI },
  { key: 'openai-rival', title: 'Buckets, a steady rival', vendor: OPENAI, rival: 'steady' },
  { key: 'middleware', title: 'Our middleware', vendor: MIDDLEWARE },
  { key: 'middleware-rival', title: 'Our middleware, a steady rival', vendor: MIDDLEWARE, rival: 'steady' },
  {
    key: 'exact',
    title: 'Told: 10 in any second',
    vendor: { kind: 'exact', limit: 10, windowMs: 1000 },
    isTold: true,
  },
  { key: 'exact-100', title: 'Told: 100 in any 2 s', vendor: { kind: 'exact', ...SIZE }, isTold: true },
  { key: 'tokens', title: 'Told: 100,000 tokens in any 2 s', vendor: TOKENS, isTold: true, isSplit: true },
];

async function section({ redis, rounds, rows, only }) {
  const lines = [];
  for (const { title, ...input } of rows) {
    const results = await inTurns(title, rounds, narrowed([OURS, 'Bottleneck'], only), (contender) =>
      trial('outbound', { ...input, contender, redis: redis.url }),
    );
    for (const [name, { refused, used, byRival, byLargest }] of Object.entries(results))
      lines.push([
        title,
        name,
        spread(refused),
        spread(used),
        input.rival ? typical(byRival) : '',
        input.isSplit ? typical(byLargest) : '',
      ]);
  }
  printTable(
    'Calling a vendor',
    ['Vendor', 'Contender', 'Refused, %', 'Capacity used, %', 'By the rival', 'By the largest tenth'],
    lines,
  );
}

module.exports = Object.assign(section, { ROWS });
