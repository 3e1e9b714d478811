// Responses whose headers cannot be changed, on each way that Hono has had of carrying headers over.

const { getRequestListener } = require('@hono/node-server');
const { concurrencyLimit, rateLimit } = require('sliding-limiter/hono');
const { serve } = require('../support/apps');
const { stopLater } = require('../support/cleanup');
const { until } = require('../support/util');

const ELSEWHERE = 'http://localhost/elsewhere';
const common = { store: 'memory', key: () => 'ada', limit: 1 };
const limits = {
  rateLimit: (more) => rateLimit({ ...common, windowInSeconds: 60, ...more }),
  'rateLimit with actualCost': (more) => limits.rateLimit({ actualCost: () => 1, ...more }),
  concurrencyLimit: (more) => concurrencyLimit({ ...common, ...more }),
};

function appOn(version, middleware, handler) {
  stopLater(() => middleware.close());
  const app = new (require(version).Hono)();
  app.onError((error, c) => c.text(error.message, 500));
  return app.use('*', middleware).get('/', handler);
}

const askers = {
  'with no server': (app) => app.request('http://localhost/'),
  async 'on Node'(app) {
    const { port } = await serve(getRequestListener(app.fetch, { overrideGlobalObjects: false }));
    return fetch(`http://127.0.0.1:${port}`, { redirect: 'manual' });
  },
};

describe.each(['hono3.0', 'hono3', 'hono4.0', 'hono4.5', 'hono'])('%s', (version) => {
  describe.each(Object.keys(limits).flatMap((kind) => Object.keys(askers).map((how) => [kind, how])))(
    '%s %s',
    (kind, how) => {
      const isRate = kind !== 'concurrencyLimit';

      test('passes on a redirect', async () => {
        const response = await askers[how](
          appOn(version, limits[kind](), () => Response.redirect(ELSEWHERE)),
        );
        expect([response.status, response.headers.get('location')]).toEqual([302, ELSEWHERE]);
        expect(response.headers.has('ratelimit')).toBe(isRate);
      });

      test('passes on a fetched response', async () => {
        const { port } = await serve((_request, response) =>
          response.writeHead(201, { 'content-type': 'text/csv' }).end('a,b'),
        );
        const middleware = limits[kind]();
        const response = await askers[how](
          appOn(version, middleware, async () => fetch(`http://127.0.0.1:${port}`)),
        );
        expect([response.status, await response.text()]).toEqual([201, 'a,b']);
        expect(response.headers.get('content-type')).toBe('text/csv');
        expect(response.headers.has('ratelimit')).toBe(isRate);
        if (!isRate) await until(() => middleware.limiter.stats().held === 0);
      });

      test('denies with 429', async () => {
        const app = appOn(version, limits[kind]({ limit: 0 }), (c) => c.text(''));
        expect((await askers[how](app)).status).toBe(429);
      });

      test('onDenied may redirect', async () => {
        const middleware = limits[kind]({ limit: 0, onDenied: () => Response.redirect(ELSEWHERE) });
        expect((await askers[how](appOn(version, middleware, (c) => c.text('')))).status).toBe(302);
      });
    },
  );
});

test.each(Object.keys(limits))('%s on Hono 2 names the version that it needs', async (kind) => {
  const response = await appOn('hono2', limits[kind](), (c) => c.text('')).request('http://localhost/');
  expect([response.status, await response.text()]).toEqual([500, expect.stringContaining('hono 3 or later')]);
});
