const { rateLimit } = require('sliding-limiter/express');
const { SlidingStore } = require('sliding-limiter/express-rate-limit');
const { FRAMEWORKS, statuses } = require('../support/apps');
const { inTurn, until } = require('../support/util');
const { openQuota } = require('./support');

const now = Date.parse('2026-03-15T14:59Z');
const daily = (limit) => openQuota(limit, 'day', { name: 'calls', store: 'memory', clock: () => now });
const inZone = (zone) => ({ headers: { zone } });

describe.each(Object.entries(FRAMEWORKS))('%s', (_, { start, header }) => {
  const key = (request) => header(request, 'zone') ?? 'none';
  const calendarFor = async (request) => ({
    timeZone: header(request, 'zone') ?? null,
    anchor: null,
    seats: 3,
  });

  test("tells a client to retry when its own day ends, and the quota's own if it has none", async () => {
    const ask = await start([{ limiter: daily(1), key, calendarFor }], () => 200);
    const [first, second] = await inTurn(2, () => ask('/', inZone('Asia/Tokyo')));
    expect(first.headers).toMatchObject({
      'ratelimit-policy': '"calls";q=1;w=86400',
      ratelimit: '"calls";r=0;t=60',
    });
    expect([second.status, second.headers['retry-after']]).toEqual([429, '60']);
    expect((await ask()).headers.ratelimit).toBe('"calls";r=0;t=32460');
    expect(await ask('/', inZone('Mars'))).toMatchObject({
      status: 500,
      text: expect.stringContaining('IANA'),
    });
  });

  test('in limits, a burst that is denied costs no quota, and actualCost settles it', async () => {
    const quota = daily(100);
    const limits = [
      { name: 'burst', limit: 2, windowInSeconds: 60 },
      { limiter: quota, actualCost: () => 5 },
    ];
    const ask = await start([{ limits, key, calendarFor }], () => 200);
    expect(statuses(await inTurn(3, () => ask('/', inZone('Asia/Tokyo'))))).toEqual([200, 200, 429]);
    await until(async () => (await quota.usage('Asia/Tokyo')).count === 10);
    expect((await quota.usage('Asia/Tokyo')).periodEnd).toEqual(new Date('2026-03-15T15:00Z'));
  });
});

test('calendarFor without a quota is refused', () => {
  const [limit, calendarFor] = [{ limit: 1, windowInSeconds: 1 }, () => {}];
  expect(() => rateLimit({ ...limit, store: 'memory', calendarFor })).toThrow('needs a Quota');
  const limits = [{ limiter: daily(1) }, { ...limit, calendarFor }];
  expect(() => rateLimit({ limits })).toThrow('limits[1].calendarFor needs a Quota');
});

test('a store for a host that applies its own limit refuses overrides', () => {
  expect(() => new SlidingStore({ store: 'memory', overrides: true })).toThrow('overrides');
});
