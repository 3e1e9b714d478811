// Fake timers that also replace Node's modules. Each case needs a process of its own.

const { run } = require('../support/processes');
const { startRedis } = require('../support/redis');
const { strictRedis } = require('../support/stores');

const FAKES = {
  'node:test': "require('node:test').mock.timers.enable()",
  // Node's own streams need nextTick, so no client would work without it.
  sinon: "require('@sinonjs/fake-timers').install({ toNotFake: ['nextTick'] })",
};

/** Each step needs a real timer. On a URL, the process ends early unless that timer keeps it alive. */
async function scenario(RateLimiter, options, silent) {
  const limiter = new RateLimiter(1, 0.1, options);
  const waits = await Promise.all([1, 2, 3].map(() => limiter.wait('a')));
  const burst = await Promise.all(Array.from({ length: 200 }, (_, id) => limiter.consume(id)));

  const leased = { ...options, leaseSeconds: 1.5 };
  const permit = await new RateLimiter.ConcurrencyLimiter(1, leased).acquire('a');
  const pause = new RateLimiter(1, 2, options);
  await Promise.all([pause.wait('a'), pause.wait('a')]);
  const rival = await new RateLimiter.ConcurrencyLimiter(1, leased).acquire('a');
  await permit.release();

  const hasty = new RateLimiter(1, 60, { redis: silent, timeoutMs: 60_000, maxWaitMs: 50 });
  return {
    admitted: [...waits, ...burst].filter(({ allowed }) => allowed).length,
    wasRenewed: !rival.allowed,
    gaveUp: (await hasty.consume('a')).degraded,
  };
}

let [server, frozen] = [];
beforeAll(async () => {
  [server, frozen] = await Promise.all([startRedis(), startRedis()]);
  await frozen.freeze();
});

describe.each(Object.keys(FAKES))("%s's timers", (fakes) => {
  describe.each(['before', 'after'])('installed %s the package loads', (when) => {
    test.each([
      ['sliding-limiter', 'a URL'],
      ['sliding-limiter', 'ioredis'],
      ['sliding-limiter/wasm', 'ioredis'],
    ])('%s on %s', async (entry, way) => {
      const steps = [FAKES[fakes], `RateLimiter = require('${entry}')`];
      const code = `(async () => {
        const Redis = require('ioredis');
        const client = new Redis('${server.url}');
        await client.ping();
        const silent = new Redis('${frozen.url}').on('error', () => {});
        await require('node:events').once(silent, 'connect');
        silent.stream.unref();
        let RateLimiter;
        ${(when === 'before' ? steps : steps.toReversed()).join(';')};
        const options = ${JSON.stringify(strictRedis(server.url))};
        if (${way === 'ioredis'}) options.redis = client;
        else client.stream.unref();
        const result = await (${scenario})(RateLimiter, options, silent);
        require('node:fs').writeSync(1, JSON.stringify(result));
        process.exit();
      })()`;
      const { stdout } = await run(process.execPath, ['-e', code], { timeout: 30_000 });
      expect(stdout).toContain(JSON.stringify({ admitted: 203, wasRenewed: true, gaveUp: true }));
    });
  });

  test('a login is renewed, and the process then ends by itself', async () => {
    const code = `${FAKES[fakes]};
      let calls = 0;
      const credentials = () => ({ username: 'default', password: 'p' + ++calls, expiresAt: ${Date.now() + 1e6} });
      Date.now = () => ${Date.now() + 1e6 - 100};
      const limiter = new (require('sliding-limiter'))(1, 0.1, { redis: { url: '${server.url}', credentials }, maxWaitMs: 60000 });
      (async () => {
        while (calls < 3) await limiter.wait('login');
        require('node:fs').writeSync(1, 'renewed');
      })()`;
    expect((await run(process.execPath, ['-e', code], { timeout: 30_000 })).stdout).toContain('renewed');
  });
});
