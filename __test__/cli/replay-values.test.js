const { cachedAddressKey } = require('../../dist/cli/replay/addresses');
const { readCost } = require('../../dist/cli/replay/cost');
const { Ids } = require('../../dist/cli/replay/ids');
const { addLimit } = require('../../dist/cli/replay/limit');
const { TimeReader } = require('../../dist/cli/replay/time');
const { addressKey } = require('../../dist/http/address');
const { seeded } = require('../support/util');

const unreadable = (cause) => ({ reason: expect.stringContaining(cause) });

describe('limits', () => {
  test.each([
    ['100/60', 100, 60_000],
    ['100/1m', 100, 60_000],
    ['100/min', 100, 60_000],
    ['300k/60s', 300_000, 60_000],
    ['1.1M/day', 1_100_000, 86_400_000],
    ['1,000 per 2 Hours', 1000, 7_200_000],
    ['10r/s', 10, 1000],
    ['5/1.1', 5, 1100],
    ['0/250ms', 0, 250],
  ])('%s', (text, limit, ms) => expect(addLimit(text)).toEqual([{ limit, ms }]));

  test.each([
    ['100', 'a count and a window'],
    ['100/', 'a count and a window'],
    ['1,5k/s', 'a count and a window'],
    ['1.000/s', 'whole number'],
    ['2000b/s', '10^12'],
    ['100/1M', '30d'],
    ['100/month', '30d'],
    ['100/0', '1 ms to 366 days'],
  ])('%s is refused', (text, cause) => expect(() => addLimit(text)).toThrow(cause));
});

describe('times', () => {
  const second = Date.UTC(2023, 10, 16, 18, 17, 3);
  const read = (text, options = {}) => new TimeReader(options).read(text);

  test.each([
    ['2023-11-16T18:17:03Z', 0],
    ['2023-11-16 18:17:03.9799600', 979],
    ['2023-11-16 23:47:03,5+05:30', 500],
    ['2023/11/16 10:17:03 -0800', 0],
    ['2023-11-16 18:17:03.25 +0000 UTC', 250],
    ['2023-11-16 18:17', -3000],
    ['20231116T181703Z', 0],
    ['20231116181703', 0],
    ['16/Nov/2023:19:17:03 +0100', 0],
    ['Thu, 16 Nov 2023 18:17:03 GMT', 0],
    ['Thu Nov 16 2023 19:17:03 GMT+0100 (Central European Standard Time)', 0],
    ['Nov 16, 2023 @ 18:17:03.979', 979],
    ['11/16/2023 6:17:03 PM', 0],
    ['11/16/2023 12:17:03 AM', -18 * 3_600_000],
    ['16.11.2023 18:17:03', 0],
    ['1700158623', 0],
    ['1700158623.001', 1],
    ['1.700158623001e9', 1],
    ['1700158623979', 979],
    ['1700158623979600', 979],
    ['1700158623979999999', 979],
  ])('%s', (text, ms) => expect(read(text)).toBe(second + ms));

  test.each([
    ['2023-02-30 10:00:00', 'not a date'],
    ['2023-11-16 25:00:00', 'not a date'],
    ['2023-11-16', 'not a date'],
    ['2023-11-16 18:17:03 CST', 'zone CST'],
    ['1.70016E+12', 'rounded'],
    ['45246.76', '--time-unit'],
    ['', 'no time'],
  ])('%j is unreadable', (text, cause) => expect(read(text)).toEqual(unreadable(cause)));

  test('what could mean two things needs an option', () => {
    for (const date of ['01/02/2024', '13/02/24'])
      expect(() => read(`${date} 00:00`)).toThrow('--date-order');
    expect(read('01/02/2024 00:00', { dateOrder: 'dmy' })).toBe(Date.UTC(2024, 1, 1));
    expect(read('3/25/24 00:00')).toBe(Date.UTC(2024, 2, 25));
    expect(read('01/02/24 00:00', { dateOrder: 'mdy' })).toBe(Date.UTC(2024, 0, 2));
    expect(read('1.001', { timeUnit: 's' })).toBe(1001);
    expect(read('999', { timeUnit: 'us' })).toBe(0);
  });

  test('an earlier date settles the order of later ones', () => {
    const reader = new TimeReader({});
    expect(
      ['31/01/2024 00:00', '01/02/2024 00:00', '02/13/2024 00:00'].map((text) => reader.read(text)),
    ).toEqual([Date.UTC(2024, 0, 31), Date.UTC(2024, 1, 1), unreadable('not a date')]);
  });

  test('a time does not depend on the one before', () => {
    const [{ pick }, reader] = [seeded(1), new TimeReader({})];
    for (let count = 0; count < 5000; count++) {
      const text =
        pick(['2023-11-16 ', '2023-11-16  ', '2023-11-16T', '2023-11-31 ']) +
        pick(['6:17', '06:17:03', '06:17:59', '06:17:61', '06:18:03']) +
        pick(['', '', '.5', ',123456', '.']) +
        pick(['', '', 'Z', '+01:00', ' PM']);
      expect([text, reader.read(text)]).toEqual([text, read(text)]);
    }
  });
});

describe('costs', () => {
  const read = (text, decimal) => readCost(text, 'tokens', { decimal });

  test.each([
    '1234000',
    '1,234,000',
    '1.234.000',
    '1 234 000',
    "1'234'000",
    '1234000.0',
    '1.234.000,00',
    '1.234E+06',
  ])('%s', (text) => expect(read(text)).toBe(1_234_000));

  test.each(['-1', '0.5', 'n/a', '0x10'])('%s is unreadable', (text) =>
    expect(read(text)).toEqual(unreadable('whole number')),
  );

  test('1.000 needs an option', () => {
    expect(() => read('1.000')).toThrow('is 1 with --decimal point, and 1000 with --decimal comma');
    expect([read('1.000', 'point'), read('1.000', 'comma')]).toEqual([1, 1000]);
  });
});

test.each([undefined, 48, 64, 96, 128])("addresses get the middleware's keys at subnet %s", (subnet) => {
  const [{ below, pick }, fold] = [seeded(2), cachedAddressKey(subnet)];
  const groups = (count) =>
    Array.from({ length: count }, () => pick(['0', '0', '2001', 'ffff', 'AB'])).join(':');
  const others = [
    '1.2.3.4',
    '1.2.3.4:80',
    '[2001:db8::1]:80',
    '0:0:0:0:0:ffff:102:304',
    'fe80::1%eth0',
    '64:ff9b:0:0::102',
    '64:ff9b:1:0::102',
    '2002:102:304:0::1',
    'user:1',
  ];
  for (let count = 0; count < 1000; count++) {
    const address = pick([groups(8), groups(7), `${groups(below(6))}::${groups(below(3))}`, pick(others)]);
    expect([address, fold(address)]).toEqual([address, addressKey(address, subnet)]);
  }
});

test('ids are numbered as a Map would number them', () => {
  const [{ below, pick }, ids, numbers] = [seeded(3), new Ids(), new Map()];
  const texts = Array.from({ length: 100_000 }, () => pick(['', 'é', '😀']) + below(20_000));
  for (const text of texts) if (!numbers.has(text)) numbers.set(text, numbers.size);
  expect(texts.map((text) => ids.numberOf(text))).toEqual(texts.map((text) => numbers.get(text)));
  expect([...numbers.values()].map((number) => ids.textOf(number))).toEqual([...numbers.keys()]);
});
