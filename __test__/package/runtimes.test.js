// The tarball outside Node.

const fs = require('node:fs');
const { client, statuses } = require('../support/apps');
const { freePort, start } = require('../support/processes');
const { inTurn } = require('../support/util');
const { CLIENT_JOBS, SEVEN, tool, useApp } = require('./app');

const app = useApp();
beforeAll(() => app.lend('ioredis', 'redis'));

describe('Bun', () => {
  const bun = [tool('bun'), '--no-install'];

  test.each(['common.cjs', 'module.mjs', ...CLIENT_JOBS])('limits on Redis with %s', (file) =>
    app.limitsOnRedis(...bun, file),
  );

  test.each(CLIENT_JOBS)('limits on Redis with %s from the wasm entry', (file) =>
    app.limitsOnRedis(...bun, app.onWasm(file)),
  );

  test("makes a run of lone calls, after which Node would use libuv's loop", async () => {
    const code = `const limiter = new (require('sliding-limiter'))(100, 60, { timeoutMs: 20000, onStoreError: 'throw' });
      for (let call = 1; call < 60; call++) await limiter.consume('a');
      console.log(JSON.stringify((await limiter.consume('a')).count));`;
    expect(await app.printed(...bun, '-e', code)).toBe(60);
  });

  test('limits in memory', async () => {
    expect(await app.printed(...bun, 'memory.cjs')).toEqual(SEVEN);
  });
});

test('the browser build of wasm runs with web globals alone', async () => {
  fs.writeFileSync(app.file('page.mjs'), "export { RateLimiter } from 'sliding-limiter/wasm';");
  const { stdout } = await app.bundle('page.mjs', '--platform=browser', '--global-name=page');
  const code = `${stdout}; new page.RateLimiter(5, 10, { store: 'memory' }).isAllowed('a')`;
  const globals = { atob, crypto, performance, TextDecoder, TextEncoder, setTimeout: () => 1 };
  expect(await require('node:vm').runInNewContext(code, globals)).toEqual(SEVEN[0]);
});

describe('workerd', () => {
  /** Bundles and serves a worker, which can reach nothing but loopback. Resolves to a function that asks it. */
  async function serve(file, { flags = [], compatibility }) {
    const forWorkerd = [
      '--format=esm',
      '--conditions=workerd',
      '--loader:.wasm=copy',
      '--asset-names=[name]',
    ];
    await app.bundle(file, ...forWorkerd, ...flags, '--outfile=edge/worker.js');
    const port = await freePort();
    fs.writeFileSync(
      app.file('edge/config.capnp'),
      `using Workerd = import "/workerd/workerd.capnp";
      const config :Workerd.Config = (
        services = [
          (name = "internet", network = (allow = ["127.0.0.1/32"])),
          (name = "main", worker = (${compatibility},
            bindings = [(name = "REDIS_URL", text = "${app.redis.url}")],
            modules = [(name = "worker.js", esModule = embed "worker.js"), (name = "engine.wasm", wasm = embed "engine.wasm")]))],
        sockets = [(name = "http", address = "127.0.0.1:${port}", http = (), service = "main")]);`,
    );
    const workerd = start(
      require('workerd').default,
      ['serve', '--verbose', '--control-fd=1', 'edge/config.capnp'],
      { cwd: app.folder },
    );
    await workerd.says(/"listen"/);
    return client(port);
  }

  test('a Hono app is limited in memory', async () => {
    app.lend('hono');
    const ask = await serve('worker.mjs', { compatibility: 'compatibilityDate = "2025-01-01"' });
    const responses = await inTurn(4, (index) =>
      ask('/', { headers: { 'cf-connecting-ip': `192.0.2.${index < 3 ? 1 : 2}` } }),
    );
    expect(responses[0].text).toBe('Cloudflare-Workers: 1 left');
    expect(statuses(responses)).toEqual([200, 200, 429, 200]);
    expect(responses[2].headers).toMatchObject({
      'retry-after': expect.any(String),
      'ratelimit-policy': '"2-in-600s";q=2;w=600',
    });
  });

  test.each(['ioredis', 'node-redis'])(
    'with nodejs_compat, a worker limits on Redis through %s',
    async (name) => {
      const ask = await serve('redis-worker.mjs', {
        flags: [
          '--platform=node',
          "--banner:js=import { createRequire as makeRequire } from 'node:module'; const require = makeRequire('/');",
        ],
        compatibility: 'compatibilityDate = "2026-06-01", compatibilityFlags = ["nodejs_compat"]',
      });
      const texts = await inTurn(7, async () => (await ask(`/${name}`)).text);
      expect(texts).toEqual(SEVEN.map((attempt) => JSON.stringify(attempt)));
      expect(await app.redis.client.dbsize()).toBe(1);
    },
  );
});
