// The checks of the guide's programs, but for those that sell a plan or call a vendor.

const RateLimiter = require('sliding-limiter');
const { TEST_MODE } = require('../../dist/store/memory/sharing');
const { client, serve, statuses } = require('../support/apps');
const { stopLater } = require('../support/cleanup');
const { freePort, start } = require('../support/processes');
const { inTurn, until } = require('../support/util');
const { blocks, evaluate } = require('./pages');

const onPort = (code, port) => code.replace('listen(3000)', `listen(${port}, '127.0.0.1')`);

/** Runs a whole program in a process of its own, and resolves once it serves. */
async function startServer(code) {
  const port = await freePort();
  const program = start(process.execPath, ['-e', onPort(code, port)]);
  const ask = client(port);
  await until(() => ask('/health').catch(() => false));
  return { ask, program };
}

const API_CHECKS = [
  async function twoProcesses(code) {
    const servers = await inTurn(2, () => startServer(code));
    const searches = await inTurn(3, (index) => servers[index % 2].ask('/search'));
    expect(statuses(searches)).toEqual([200, 200, 429]);
    expect(Number(searches[2].headers['retry-after'])).toBeGreaterThan(0);
    expect((await servers[0].ask('/')).text).toBe('{"left":96}');
  },
  async function byUser(code) {
    const app = require('express')();
    const authenticate = (req, _res, next) => {
      req.user = req.query;
      next();
    };
    stopLater((await evaluate(code, 'perUser', { app, authenticate })).close);
    const ask = await serve(app.use((req, res) => res.json(req.rateLimit.remaining)));
    expect(statuses(await inTurn(3, () => ask('/export?id=ada')))).toEqual([200, 200, 429]);
    expect((await ask('/?id=bob&isPaying=1')).text).toBe('999');
  },
];

async function loginServer() {
  const { ask } = await startServer(blocks('docs/guide/protect-a-login.md').join('\n'));
  const post = (user, password) =>
    ask('/login', {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ user, password }),
    });
  expect(statuses([await post('Ada', 'demo'), await post(['ada'], 'demo')])).toEqual([200, 400]);
  expect(statuses(await inTurn(6, () => post('ada', 'guess')))).toEqual([...Array(5).fill(401), 429]);
}

async function testOfAnApp(code) {
  stopLater(() => Reflect.deleteProperty(globalThis, TEST_MODE));
  const { resetAll, useMemory } = require('sliding-limiter/testing');
  useMemory();
  const app = await evaluate(
    blocks('docs/guide/protect-an-api.md')[0].replace('app.listen(3000);', ''),
    'app',
  );
  let body;
  await evaluate(code, '0', {
    expect,
    require: (name) => (name === './app' ? app : require(name)),
    test: (...args) => ([, body] = args),
  });
  await body();
  resetAll();
  await body();
}

async function startWatchAndStop(code, redis) {
  const { ask, program } = await startServer(code);
  await redis.kill();
  expect((await ask()).text).toBe('Hello');
  await program.says(/Redis is away/);

  const duringOutage = start(process.execPath, ['-e', onPort(code, 0)]);
  expect(await duringOutage.ended).toEqual([1, null]);
  expect(duringOutage.stderr).toContain('STORE_UNAVAILABLE');

  await redis.start();
  await program.says(/Redis is back/);
  program.child.kill('SIGTERM');
  expect(await program.ended).toEqual([0, null]);
}

/** With the other rows of the table in docs/reference/limiter.md, and what stays behind with the counts. */
async function changeOfWindow(code) {
  expect(await evaluate(code, '[higher.count, longer.count]')).toEqual([40, 0]);

  const open = (...settings) => {
    const limiter = new RateLimiter(...settings);
    stopLater(() => limiter.close());
    return limiter;
  };
  const twoWindows = (seconds) => [
    { limit: 50, windowInSeconds: seconds },
    { limit: 100, windowInSeconds: 60 },
  ];
  await open(twoWindows(10)).consume('ada', { cost: 40 });
  const changes = [
    open(twoWindows(20), { name: 'api' }),
    open(twoWindows(20)),
    open(100, 60, { name: 'api', algorithm: 'bucket' }),
    open(100, 60, { name: 'api', prefix: 'other:' }),
  ];
  expect(await Promise.all(changes.map(async (one) => (await one.peek('ada')).count))).toEqual([40, 0, 0, 0]);

  const [before, after] = [60, 120].map((seconds) => open(100, seconds, { name: 'api', overrides: true }));
  await Promise.all([before.block('ada', 60), before.override('ada', 500)]);
  expect(await after.peek('ada')).toMatchObject({ allowed: true, limit: 100 });
}

module.exports = { API_CHECKS, changeOfWindow, loginServer, startServer, startWatchAndStop, testOfAnApp };
