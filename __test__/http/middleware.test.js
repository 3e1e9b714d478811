// What every framework's middleware does, on both stores.

const { once } = require('node:events');
const { Agent } = require('node:http');
const { parseDictionary, parseList } = require('structured-headers');
const { FRAMEWORKS, statuses } = require('../support/apps');
const { startClockProxy } = require('../support/proxy');
const { startRedis, stoppedRedis } = require('../support/redis');
const { open, PATIENT, strictRedis, TestClock } = require('../support/stores');
const { atOnce, inTurn, sleep, until } = require('../support/util');

const clock = new TestClock();
let proxy;
beforeAll(async () => {
  proxy = await startClockProxy(await startRedis(), clock);
});
beforeEach(() => clock.set(0));

const STORES = {
  memory: () => ({ store: 'memory', clock: () => clock.now }),
  Redis: () => ({ ...strictRedis(proxy.url), denyCacheMs: 0 }),
};
const minute = (limit) => ({ limit, windowInSeconds: 60 });
const ok = () => 200;
const items = (field) =>
  parseList(field).map(([name, parameters]) => ({ name, ...Object.fromEntries(parameters) }));

describe.each(Object.keys(FRAMEWORKS))('%s', (name) => {
  const framework = FRAMEWORKS[name];
  const fromHeader = (field) => async (request) => framework.header(request, field);
  const succeeded = (_, response) => framework.status(response) < 400;

  describe.each(Object.keys(STORES))('%s', (store) => {
    const app = (options, handle = ok, settings = {}) =>
      framework.start(
        [options].flat().map((one) => ({ ...STORES[store](), ...one })),
        handle,
        settings,
      );

    test('denies with 429, logs no denial, and admits a client that obeys Retry-After', async () => {
      const decisions = [];
      const ask = await app(minute(1), (decision) => decisions.push(decision) && 200);
      expect((await ask()).headers['retry-after']).toBeUndefined();
      clock.set(55.2);
      const denial = await ask();
      expect(denial).toMatchObject({
        status: 429,
        text: 'Too Many Requests',
        headers: { 'retry-after': '5' },
      });
      clock.set(55.2 + Number(denial.headers['retry-after']));
      expect((await ask()).status).toBe(200);
      expect(decisions).toMatchObject([{ count: 1 }, { count: 1 }]);
      expect(warnings()).toEqual([]);
    });

    test('draft-8 headers list every window of stacked limiters', async () => {
      const windows = [
        { limit: 10, windowInSeconds: 0.5, name: 'burst' },
        { limit: 1000, windowInSeconds: 3600, name: 'hour' },
      ];
      const ask = await app([{ windows }, minute(5)]);
      await ask();
      clock.set(1.5);
      const { headers } = await ask();
      expect(items(headers['ratelimit-policy'])).toEqual([
        { name: 'burst', q: 10, w: 1 },
        { name: 'hour', q: 1000, w: 3600 },
        { name: '5-in-60s', q: 5, w: 60 },
      ]);
      expect(items(headers.ratelimit)).toEqual([
        { name: 'burst', r: 9, t: 1 },
        { name: 'hour', r: 998, t: 3599 },
        { name: '5-in-60s', r: 3, t: 59 },
      ]);
    });

    test('key, cost, limitFor and skip may be async', async () => {
      const [key, cost, limitFor, skip] = ['key', 'cost', 'plan', 'skip'].map(fromHeader);
      const ask = await app({ ...minute(5), key, cost, limitFor, skip });
      const requests = [
        { key: 'a', cost: 5 },
        { key: 'a' },
        { key: 'b' },
        { key: 'a', plan: 6 },
        { key: 'a', skip: 'yes' },
        { key: 'c', cost: 6 },
      ];
      const responses = await inTurn(requests.length, (index) => ask('/', { headers: requests[index] }));
      expect(statuses(responses)).toEqual([200, 429, 200, 200, 200, 429]);
      expect(responses[4].headers.ratelimit).toBeUndefined();
      expect(responses[5].headers['retry-after']).toBeUndefined();
    });

    test('with failures only, 5 of 20 wrong logins at once get through, and all 10 right ones', async () => {
      const login = async (_, header) => ((await sleep(5, header('password'))) === 'right' ? 200 : 401);
      const ask = await app({ ...minute(5), key: fromHeader('user'), refundWhen: succeeded }, login);
      const wrong = await atOnce(20, () => ask('/', { headers: { user: 'a', password: 'wrong' } }));
      expect(statuses(wrong).sort()).toEqual([...Array(5).fill(401), ...Array(15).fill(429)]);
      const right = await inTurn(10, () => ask('/', { headers: { user: 'b', password: 'right' } }));
      expect(statuses(right)).toEqual(Array(10).fill(200));
    });

    test('a client that hangs up early gets no refund', async () => {
      const hangUp = new AbortController();
      const refundWhen = jest.fn(() => true);
      let handled;
      const ask = await app({ ...minute(1), refundWhen }, (_decision, _header, response) => {
        hangUp.abort();
        handled = once(response, 'close').then(ok);
        return handled;
      });
      await expect(ask('/', { signal: hangUp.signal })).rejects.toThrow('aborted');
      await handled;
      expect((await ask()).status).toBe(429);
      expect(refundWhen).not.toHaveBeenCalled();
    });

    test('X-Forwarded-For is ignored without proxy trust, with one warning', async () => {
      const ask = await app(minute(1));
      const responses = await inTurn(3, (index) =>
        ask('/', { headers: { 'x-forwarded-for': `192.0.2.${index}` } }),
      );
      expect(statuses(responses)).toEqual([200, 429, 429]);
      expect(warnings()).toMatchObject([{ code: 'FORWARDED_FOR' }]);
    });

    // Hono has no proxy setting.
    if (name === 'Hono') return;
    test.each([
      [['192.0.2.1', '192.0.2.1:5000', '::ffff:192.0.2.1', '::ffff:c000:201'], '::ffff:192.0.2.2'],
      [['2001:db8::1', '2001:DB8:0:ff::2', '[2001:db8::3]:5000'], '2001:db8:0:100::1'],
    ])('behind a trusted proxy %j are one client and %s another', async (same, other) => {
      const ask = await app(minute(1), ok, { trustProxy: 'loopback' });
      const addresses = [...same, other];
      const responses = await inTurn(addresses.length, (index) =>
        ask('/', { headers: { 'x-forwarded-for': addresses[index] } }),
      );
      expect(statuses(responses)).toEqual([200, ...Array(same.length - 1).fill(429), 200]);
      expect(warnings()).toEqual([]);
    });
  });

  const app = (options, handle = ok) => framework.start([{ ...STORES.memory(), ...options }], handle);
  const limitHeaders = ({ headers }) =>
    Object.fromEntries(Object.entries(headers).filter(([field]) => field.includes('ratelimit')));

  test('the older header formats describe the deciding window', async () => {
    const windows = [{ limit: 100, windowInSeconds: 1 }, minute(10)];
    const [seven, six, none] = await atOnce(3, async (index) => {
      const ask = await app({ windows, headers: ['draft-7', ['draft-6', 'legacy'], false][index] });
      return limitHeaders(await ask());
    });
    expect(seven).toEqual({ ratelimit: 'limit=10, remaining=9, reset=60', 'ratelimit-policy': '10;w=60' });
    expect(parseDictionary(seven.ratelimit).get('remaining')[0]).toBe(9);
    expect({ ...six, 'x-ratelimit-reset': Number(six['x-ratelimit-reset']) }).toEqual({
      'ratelimit-limit': '10',
      'ratelimit-remaining': '9',
      'ratelimit-reset': '60',
      'ratelimit-policy': '10;w=60',
      'x-ratelimit-limit': '10',
      'x-ratelimit-remaining': '9',
      'x-ratelimit-reset': expect.closeTo(Date.now() / 1000 + 60, -1.7),
    });
    expect(none).toEqual({});
  });

  test('a name stays text in a header', async () => {
    const { headers } = await (await app({ ...minute(1), name: 'a";q=9, \\\r\nSet-Cookie: é\ud800' }))();
    expect(items(headers['ratelimit-policy'])).toEqual([
      { name: 'a";q=9, \\%0D%0ASet-Cookie: %C3%A9%EF%BF%BD', q: 1, w: 60 },
    ]);
  });

  test('onDenied replaces the answer, and keeps the status and headers', async () => {
    const ask = await app({ ...minute(1), onDenied: framework.answer(({ limit }) => `only ${limit}`) });
    await ask();
    expect(await ask()).toMatchObject({ status: 429, text: 'only 1', headers: { 'retry-after': '60' } });
  });

  test('dryRun decides and lets everything through', async () => {
    const ask = await app({ ...minute(1), dryRun: true }, ({ allowed }) => (allowed ? 200 : 202));
    const responses = await inTurn(2, () => ask());
    expect([statuses(responses), responses[1].headers['retry-after']]).toEqual([[200, 202], undefined]);
  });

  const dry = { ...minute(1), blockInSeconds: 600, dryRun: true };
  test.each([
    ['after', [minute(100), dry]],
    ['before', [dry, minute(100)]],
    [
      'in other formats around',
      [{ ...dry, headers: ['draft-6', 'legacy'] }, minute(100), { ...dry, headers: 'draft-7' }],
    ],
  ])('a dry run %s a live limit leaves its headers and decision', async (_, limits) => {
    const seen = [];
    const ask = await framework.start(
      limits.map((one) => ({ ...STORES.memory(), ...one })),
      (decision) => seen.push(decision) && 200,
    );
    const [, , third] = await inTurn(3, () => ask());
    expect([third.status, third.headers['retry-after']]).toEqual([200, undefined]);
    expect(limitHeaders(third)).toEqual({
      ratelimit: '"100-in-60s";r=97;t=60',
      'ratelimit-policy': '"100-in-60s";q=100;w=60',
    });
    expect(seen[2]).toMatchObject({ allowed: true, limit: 100 });
  });

  test("a dry run under a live limit's name neither charges nor blocks it", async () => {
    const named = { ...STORES.Redis(), name: 'api' };
    const ask = await framework.start(
      [
        { ...named, ...minute(3) },
        { ...named, ...dry },
      ],
      ok,
    );
    expect([statuses(await inTurn(4, () => ask())), warnings()]).toEqual([[200, 200, 200, 429], []]);
  });

  test('names in the headers are distinct, within a limiter and across stacked ones', async () => {
    const named = (...names) => ({
      ...STORES.memory(),
      windows: names.map((name, index) => ({ name, limit: 5, windowInSeconds: index + 1 })),
    });
    const ask = await framework.start([named('a', 'a', 'b", "c'), named('a', 'c', 'b", "c')], ok);
    for (const { headers } of await inTurn(2, () => ask())) {
      for (const field of [headers.ratelimit, headers['ratelimit-policy']])
        expect(items(field).map(({ name }) => name)).toEqual(['a', 'a-2', 'b", "c', 'a-3', 'c', 'b", "c-2']);
    }
  });

  test.each([[Infinity], [Number.MAX_SAFE_INTEGER], ['1e15'], [[Number.MAX_VALUE]]])(
    'a limitFor of %s means 10^12',
    async (limit) => {
      const ask = await app({ ...minute(0), limitFor: () => limit });
      expect(await ask()).toMatchObject({
        status: 200,
        headers: { ratelimit: '"0-in-60s";r=999999999999;t=60' },
      });
    },
  );

  test.each(['key', 'cost', 'limitFor', 'skip', 'onDenied'])(
    "an error in %s goes to the framework's handler",
    async (option) => {
      const fail = () => {
        throw new Error('oops');
      };
      for (const callback of [fail, async () => fail()]) {
        const ask = await app({ ...minute(0), [option]: callback });
        expect(await ask()).toMatchObject({ status: 500, text: 'oops' });
      }
    },
  );

  test('an error in refundWhen keeps the charge and the process', async () => {
    const refundWhen = jest.fn(() => Promise.reject(new Error('oops')));
    jest.spyOn(console, 'error').mockImplementation(() => {});
    const ask = await app({ ...minute(1), refundWhen });
    await ask();
    await until(() => refundWhen.mock.calls.length === 1);
    expect((await ask()).status).toBe(429);
  });

  test('a late error in refundWhen spares the next request on its connection', async () => {
    jest.spyOn(console, 'error').mockImplementation(() => {});
    let [requests, fail] = [0];
    const failure = new Promise((_, reject) => {
      fail = reject;
    });
    // Hono asks before the response goes, so there the error cannot be late.
    const refundWhen = () => name !== 'Hono' && requests === 1 && failure;
    failure.catch(() => {});
    const ask = await app({ ...minute(5), refundWhen }, () => {
      if (++requests === 2) fail(new Error('oops'));
      return sleep(20, 200);
    });
    const agent = new Agent({ keepAlive: true, maxSockets: 1 });
    expect(statuses(await inTurn(2, () => ask('/', { agent })))).toEqual([200, 200]);
  });

  test('during a block no reset time comes before its end', async () => {
    const ask = await app({
      limit: 1,
      windowInSeconds: 1,
      blockInSeconds: 600,
      headers: ['draft-8', 'draft-6'],
    });
    await inTurn(2, () => ask());
    clock.set(2);
    const { headers } = await ask();
    expect([headers['retry-after'], headers['ratelimit-reset'], items(headers.ratelimit)[0].t]).toEqual([
      '598',
      '598',
      598,
    ]);
  });

  test("draft 8 replaces an earlier limiter's older format", async () => {
    const limits = [{ ...minute(2), headers: 'draft-7' }, minute(3)];
    const ask = await framework.start(
      limits.map((one) => ({ ...STORES.memory(), ...one })),
      ok,
    );
    expect(limitHeaders(await ask())).toEqual({
      ratelimit: '"3-in-60s";r=2;t=60',
      'ratelimit-policy': '"3-in-60s";q=3;w=60',
    });
  });

  test('a limitFor of null keeps the default, and a plain key may be async', async () => {
    for (const option of [{ limitFor: () => null }, { key: async () => 'ada' }]) {
      const ask = await app({ ...minute(1), ...option });
      expect([statuses(await inTurn(2, () => ask())), warnings()]).toEqual([[200, 429], []]);
    }
  });

  test('a ready limiter is used as it is', async () => {
    const limiter = open(2, 60, { store: 'memory' });
    await limiter.consume('127.0.0.1');
    const ask = await framework.start([{ limiter }], ok);
    expect(statuses(await inTurn(2, () => ask()))).toEqual([200, 429]);
  });

  test.each([
    ['memory', [200, 429]],
    ['allow', [200, 200]],
    ['deny', [503, 503]],
    ['throw', [500, 500]],
  ])("an outage under '%s' answers %j", async (onStoreError, expected) => {
    const redis = (await stoppedRedis()).url;
    const ask = await framework.start([{ ...minute(1), redis, onStoreError, ...PATIENT }], ok);
    expect(statuses(await inTurn(2, () => ask()))).toEqual(expected);
  });

  test.each([
    [{ max: 5, windowMs: 1000 }, "unknown option 'max'"],
    [{ limit: 5 }, 'windowInSeconds must be'],
    [{ limit: undefined, windowInSeconds: undefined }, 'limit must be'],
    [{ ...minute(() => 5) }, 'limitFor takes a function'],
    [{ ...minute(5), windows: [minute(5)] }, 'windows cannot go with limit'],
    [{ ...minute(5), headers: 'draft-9' }, 'headers must be one of'],
    [{ ...minute(5), key: 'user' }, 'key must be a function'],
    [{ ...minute(5), ipv6Subnet: 129 }, 'ipv6Subnet must be'],
  ])('refuses %j at the start', async (options, message) => {
    await expect((async () => app(options))()).rejects.toThrow(message);
  });
});

test.each([
  ['its own Response', () => Response.json('slow down'), 429, '"slow down"'],
  ['another status', () => new Response('pay', { status: 402 }), 402, 'pay'],
  ['nothing', () => {}, 429, 'Too Many Requests'],
])("Hono's onDenied may return %s", async (_, onDenied, status, text) => {
  const ask = await FRAMEWORKS.Hono.start([{ ...STORES.memory(), ...minute(1), onDenied }], ok);
  await ask();
  expect(await ask()).toMatchObject({ status, text, headers: { 'retry-after': '60' } });
});
