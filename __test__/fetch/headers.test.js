const { headersFor } = require('sliding-limiter/http');
const { readResponse } = require('../../dist/fetch/headers');
const { open } = require('../support/stores');

const NOW = Date.parse('2030-01-01T00:00:00Z');
beforeEach(() => jest.useFakeTimers({ now: NOW }));

const read = (headers, status = 200) => readResponse({ status, headers: new Headers(headers) }, 0);
/** Each limit as its size, what remains, and the time to its reset. */
const limitsIn = (headers) =>
  read(headers).reports.map(({ limit, remaining, reset }) => [limit, remaining, reset?.ms]);
const triple = (start, reset, remaining = 7) => ({
  [`${start}-limit`]: 10,
  [`${start}-remaining`]: remaining,
  [`${start}-reset`]: reset,
});

test.each([
  ['draft 6', { ...triple('ratelimit', 30), 'ratelimit-policy': '10;w=60' }],
  ['a limit with its policies', { ...triple('ratelimit', 30), 'ratelimit-limit': '10, 10;w=60, 500;w=3600' }],
  ['draft 7', { ratelimit: 'limit=10, remaining=7, reset=30', 'ratelimit-policy': '500;w=3600, 10;w=60' }],
  ['draft 8', { ratelimit: '"api"; r=7; t=30', 'ratelimit-policy': '"api"; q=10; w=60; pk=:MTIzNA==:' }],
  [
    'draft 12, with a token in another case',
    { ratelimit: 'API;a=7;w=30', 'ratelimit-policy': '"api";q=10;w=60' },
  ],
])('reads %s', (_, headers) => {
  expect([limitsIn(headers), read(headers).reports[0].windowMs]).toEqual([[[10, 7, 30_000]], 60_000]);
});

test.each(['draft-6', 'draft-7', 'draft-8', 'draft-12', 'legacy', ['draft-8', 'legacy']])(
  'reads our own %p',
  async (format) => {
    const decision = await open(10, 30, { store: 'memory' }).consume('a', { cost: 3 });
    expect(limitsIn(headersFor(decision, format))).toEqual([[10, 7, 30_000]]);
  },
);

test.each([
  30,
  '30.0',
  NOW / 1000 + 30,
  NOW + 30_000,
  '30s',
  '2030-01-01T01:00:30+01:00',
  'Tue, 01 Jan 2030 00:00:30 GMT',
])('reads an X-RateLimit-Reset of %p', (reset) => {
  for (const start of ['x-ratelimit', 'x-rate-limit'])
    expect(limitsIn(triple(start, reset))).toEqual([[10, 7, 30_000]]);
});

test.each([
  ['12ms', 12],
  ['6m0s', 360_000],
  ['1h2m3.5s', 3_723_500],
  ['0s', 0],
])("reads OpenAI's buckets, with a reset of %s", (reset, ms) => {
  const bucket = (kind, limit, remaining) => ({
    [`x-ratelimit-limit-${kind}`]: limit,
    [`x-ratelimit-remaining-${kind}`]: remaining,
    [`x-ratelimit-reset-${kind}`]: reset,
  });
  expect(
    read({ ...bucket('requests', 60, 59), ...bucket('tokens', 150_000, 149_984) }).reports,
  ).toMatchObject([
    { isBucket: true, isSized: false, limit: 60, remaining: 59, reset: { ms } },
    { isBucket: true, isSized: true, limit: 150_000, remaining: 149_984, reset: { ms } },
  ]);
});

test.each(['requests', 'tokens', 'input-tokens', 'output-tokens'])(
  "reads Anthropic's bucket of %s",
  (kind) => {
    expect(read(triple(`anthropic-ratelimit-${kind}`, '2030-01-01T00:00:18Z')).reports).toMatchObject([
      { isBucket: true, isSized: kind !== 'requests', limit: 10, remaining: 7, reset: { ms: 18_000 } },
    ]);
  },
);

test.each([
  ['right', 0, 30_000],
  ['a day ahead', 86_400_000, 29_000],
  ['a day behind', -86_400_000, 30_000],
])("with a clock that is %s, a reset's time is by the vendor's", (_, errorMs, ms) => {
  jest.setSystemTime(NOW + errorMs);
  expect(limitsIn({ ...triple('x-ratelimit', NOW / 1000 + 30), date: new Date(NOW).toUTCString() })).toEqual([
    [10, 7, ms],
  ]);
});

test.each([
  { 'x-ratelimit-limit-tokens': -1, 'x-ratelimit-remaining-tokens': -1, 'x-ratelimit-reset-tokens': 0 },
  ...['', 'many', '1e400', '3, 4', '9'.repeat(400)].map((remaining) => triple('x-ratelimit', 30, remaining)),
  { ...triple('x-ratelimit', 30, 0), 'x-ratelimit-limit': 0 },
  ...['"api";r=-1;t=5', '"api;r=1', '("a" "b")', '"api";r="1"', 'remaining=?1'].map((ratelimit) => ({
    ratelimit,
  })),
  { ratelimit: '"open";r=0', 'ratelimit-policy': '"open";q=5;qu="concurrent-requests"' },
  { ...triple('x-ratelimit', 30), age: 20 },
])('learns nothing from %j', (headers) => {
  expect(limitsIn(headers)).toEqual([]);
});

test.each([
  [429, {}, true, undefined],
  [429, { 'retry-after': 2 }, true, 2000],
  [429, { 'retry-after': 2, 'retry-after-ms': 1500.5 }, true, 1500.5],
  [429, { 'retry-after': 'Tue, 01 Jan 2030 00:01:30 GMT' }, true, 90_000],
  [429, { 'retry-after': 'soon 5' }, true, undefined],
  [429, { 'retry-after': -1 }, true, undefined],
  [403, triple('x-ratelimit', 30, 0), true, undefined],
  [403, { 'retry-after': 60 }, true, 60_000],
  [403, triple('x-ratelimit', 30), false, undefined],
  [503, { 'retry-after': 5 }, true, 5000],
  [503, {}, false, undefined],
  [202, { 'retry-after': 5 }, false, 5000],
])('a %i with %j is a refusal: %p', (status, headers, isRefusal, retryAfterMs) => {
  expect(read(headers, status)).toMatchObject({ isRefusal, retryAfterMs });
});
