// The formats that list windows by name.

const { headersFor } = require('sliding-limiter/http');
const { parseList } = require('structured-headers');
const { FRAMEWORKS } = require('../support/apps');
const { open } = require('../support/stores');

const memory = { store: 'memory', clock: () => 1e12 };
const named = (name, more) => ({ ...memory, name, limit: 5, windowInSeconds: 60, ...more });
const namesIn = (field) => parseList(field).map(([name]) => String(name));

describe.each(Object.keys(FRAMEWORKS))('%s', (framework) => {
  const headersOf = async (...limits) =>
    (await (await FRAMEWORKS[framework].start(limits, () => 200))()).headers;

  test('draft 12 lists stacked limiters and every entry of limits', async () => {
    const limits = ['user', 'team'].map((name) => ({ name, limit: 3, windowInSeconds: 1 }));
    const headers = 'draft-12';
    expect(await headersOf(named('api', { headers }), { ...memory, limits, headers })).toMatchObject({
      ratelimit: '"api";a=4;w=60, "user";a=2;w=1, "team";a=2;w=1',
      'ratelimit-policy': '"api";q=5;w=60, "user";q=3;w=1, "team";q=3;w=1',
    });
  });

  test('of names that differ only in case, the later gets a number', async () => {
    const headers = await headersOf(named('API'), named('api'), named('Api'));
    expect(namesIn(headers.ratelimit)).toEqual(['API', 'api-2', 'Api-3']);
    expect(namesIn(headers['ratelimit-policy'])).toEqual(['API', 'api-2', 'Api-3']);
  });

  /** Has something ahead of the limiter set the fields. */
  const setting = (fields) =>
    named('api', {
      key(request) {
        for (const [name, value] of Object.entries(fields)) {
          if (framework === 'Hono') request.res.headers.set(name, value);
          else (request.res ?? request.raw.response).setHeader(name, value);
        }
        return 'ada';
      },
    });
  const before = async (request) => {
    request.response = request.socket._httpMessage;
  };

  test.each([
    ['edge;r=1;t=2', 'edge;q=9', ['edge', 'api']],
    ['API;r=1, *b/c:d;r=1', 'API;q=9, *b/c:d;q=9', ['API', '*b/c:d', 'api-2']],
    ['"a, api"; r=1, api-2', '"a, api"; q=9, api-2', ['a, api', 'api-2', 'api']],
    ['edge;r=1', 'edge;q=9;note="api";other="x, api"', ['edge', 'api']],
    ['limit=9, remaining=1, reset=2', '9;w=60', ['api']],
    ['Api;r=1', undefined, ['Api', 'api-2']],
  ])('after the fields %s and %s, the names are %j', async (usages, policies, expected) => {
    const earlier = { RateLimit: usages, ...(policies && { 'RateLimit-Policy': policies }) };
    const { headers } = await (
      await FRAMEWORKS[framework].start([setting(earlier)], () => 200, { before })
    )();
    expect(namesIn(headers.ratelimit)).toEqual(expected);
    expect(namesIn(headers['ratelimit-policy'])).toEqual(policies ? expected : expected.slice(-1));
  });
});

describe('headersFor', () => {
  const windows = [
    { name: 'API', limit: 10, windowInSeconds: 1 },
    { name: 'api', limit: 100, windowInSeconds: 60 },
  ];
  const decide = () => open(windows, memory).consume('ada', { cost: 3 });

  test('draft 12 keeps its policy list beside draft 6', async () => {
    expect(headersFor(await decide(), ['draft-12', 'draft-6'])).toEqual({
      RateLimit: '"API";a=7;w=1, "api-2";a=97;w=60',
      'RateLimit-Policy': '"API";q=10;w=1, "api-2";q=100;w=60',
      'RateLimit-Limit': '10',
      'RateLimit-Remaining': '7',
      'RateLimit-Reset': '1',
    });
  });

  test.each([
    ['draft-7', 'draft-8'],
    ['draft-7', 'draft-12'],
    ['draft-8', 'draft-12'],
  ])('%s cannot go with %s', async (...formats) => {
    const decision = await decide();
    expect(() => headersFor(decision, formats)).toThrow(`both '${formats[0]}' and '${formats[1]}'`);
  });
});
