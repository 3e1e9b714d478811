const assert = require('node:assert');
const { Quota } = require('sliding-limiter');
const { Temporal } = require('@js-temporal/polyfill');
const { seeded } = require('../support/util');
const { clockChanges, localTime, periodAround } = require('./periods');

const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];
const PERIODS = ['day', 'week', 'month', 'year'];
const ZONES = Intl.supportedValuesOf('timeZone');

async function boundsAt(time, period, plan) {
  const quota = new Quota(1, period, { name: 'it', store: 'memory', clock: () => time });
  const { periodStart, periodEnd } = await quota.usage('a', plan);
  return [Number(periodStart), Number(periodEnd)];
}

/** The period at `time` is the library's, and its neighbours touch it. */
async function check(time, period, plan) {
  const about = JSON.stringify({ time: new Date(time), period, ...plan });
  const [start, end] = await boundsAt(time, period, plan);
  assert.deepStrictEqual([start, end], periodAround(time, period, plan), about);
  const [before, after] = [await boundsAt(start - 1, period, plan), await boundsAt(end, period, plan)];
  assert.deepStrictEqual([before[1], after[0]], [start, end], `a gap or an overlap: ${about}`);
}

test.each([
  ['month', { anchor: '2024-01-31T10:00Z' }, '2024-03-15', '2024-02-29T10:00Z', '2024-03-31T10:00Z'],
  ['day', { timeZone: 'America/New_York' }, '2026-03-08T12:00Z', '2026-03-08T05:00Z', '2026-03-09T04:00Z'],
  ['day', { timeZone: 'America/Santiago' }, '2026-09-06T12:00Z', '2026-09-06T04:00Z', '2026-09-07T03:00Z'],
  ['day', { timeZone: 'Pacific/Apia' }, '2011-12-30T09:00Z', '2011-12-29T10:00Z', '2011-12-30T10:00Z'],
  ['week', {}, '2026-03-08T23:59Z', '2026-03-02T00:00Z', '2026-03-09T00:00Z'],
  ['year', { anchor: '2024-02-29T00:00Z' }, '2027-06-01', '2027-02-28T00:00Z', '2028-02-29T00:00Z'],
  ['month', { anchor: '2030-05-15T00:00Z' }, '2026-03-01', '2026-02-15T00:00Z', '2026-03-15T00:00Z'],
])('a %s with %j at %s runs from %s to %s', async (period, plan, now, start, end) => {
  expect(await boundsAt(Date.parse(now), period, plan)).toEqual([Date.parse(start), Date.parse(end)]);
});

test('in every zone, anchors on the 28th to the 31st give the periods of another library', async () => {
  expect(ZONES.length).toBeGreaterThan(400);
  for (const [seed, timeZone] of ZONES.entries()) {
    const { below, pick } = seeded(seed);
    const someTime = () => Date.UTC(2020, 0) + below(12 * 365) * DAY + below(DAY);
    for (const day of [28, 29, 30, 31]) {
      const date = { year: 2018 + below(10), month: pick([1, 3, 8, 10, 12]), day };
      const anchor = Temporal.ZonedDateTime.from({ ...date, hour: below(24), minute: below(60), timeZone });
      await check(someTime(), pick(['month', 'month', 'year']), {
        timeZone,
        anchor: anchor.epochMilliseconds,
      });
    }
    await check(someTime(), pick(PERIODS), { timeZone });
  }
});

test('so do periods that start in or beside each clock change of six years', async () => {
  let checked = 0;
  for (const [seed, timeZone] of ZONES.entries()) {
    const { below, pick } = seeded(seed);
    for (const change of clockChanges(timeZone, Date.UTC(2022, 0), Date.UTC(2028, 0))) {
      const period = pick(PERIODS);
      const shift = pick([-HOUR, -30 * MINUTE, -1, 0, 15 * MINUTE, HOUR - 1, HOUR]);
      const anchor = localTime(change - 1, timeZone)
        .add({ milliseconds: 1 + shift })
        .subtract({ [`${period}s`]: 1 + below(3) })
        .toZonedDateTime(timeZone).epochMilliseconds;
      await check(change + below(4 * HOUR) - 2 * HOUR, period, { timeZone, anchor });
      await check(change, 'day', { timeZone });
      checked++;
    }
  }
  expect(checked).toBeGreaterThan(1000);
}, 180_000);

test.each([
  new Date('2026-01-31T10:00Z'),
  Date.parse('2026-01-31T10:00Z'),
  String(Date.parse('2026-01-31T10:00Z')),
  '2026-01-31T11:00:00+01:00',
  '2026-01-31 05:00:00.000000-05',
  '2026-01-31t10:00:00z',
  '2026-01-31 15:30:00 +0530',
])('the anchor %p is 10:00 UTC on 31 January', async (anchor) => {
  const [start] = await boundsAt(Date.parse('2026-03-01'), 'month', { anchor });
  expect(start).toBe(Date.parse('2026-02-28T10:00Z'));
});

test.each([
  [{ timeZone: 'Mars/Olympus' }, 'an IANA name'],
  [{ timeZone: 'BST' }, 'an IANA name'],
  [{ timeZone: '+02:00' }, 'an IANA name'],
  [{ timeZone: '' }, 'an IANA name'],
  [{ timeZone: 2 }, 'an IANA name'],
  [{ anchor: '2026-01-31' }, 'an offset'],
  [{ anchor: '2026-01-31T10:00' }, 'an offset'],
  [{ anchor: '2026-02-30T10:00Z' }, 'anchor'],
  [{ anchor: 'soon' }, 'anchor'],
  [{ anchor: new Date(Number.NaN) }, 'anchor'],
  [{ anchor: 1_769_853_600 }, 'not seconds'],
  [{ timezone: 'UTC' }, 'timezone'],
])('%j is refused, and changes nothing', async (plan, cause) => {
  const options = { name: 'it', store: 'memory' };
  const error = { code: 'INVALID_ARGUMENT', message: expect.stringContaining(cause) };
  expect(() => new Quota(5, 'day', { ...options, ...plan })).toThrow(cause);
  const quota = new Quota(5, 'day', options);
  for (const call of [quota.consume('a', plan), quota.usage('a', plan), quota.setUsage('a', 1, plan)])
    await expect(call).rejects.toMatchObject(error);
  expect(quota.stats().keys).toBe(0);
});
