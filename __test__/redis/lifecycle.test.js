// The limiter's threads, sockets and handles, in real processes.

const fs = require('node:fs');
const path = require('node:path');
const RateLimiter = require('sliding-limiter');
const { stopLater } = require('../support/cleanup');
const { inProcess, run, start } = require('../support/processes');
const { startRedis } = require('../support/redis');
const { open, strictRedis } = require('../support/stores');
const { root, tempFolder, until, verdicts } = require('../support/util');

let server;
beforeEach(async () => {
  server = await startRedis();
});

const onLinux = process.platform === 'linux' ? test : test.skip;

onLinux('no thread or socket before the first call, and none after close', async () => {
  const watch = async (Limiter, options) => {
    const fs = require('node:fs');
    const count = (folder, read, pattern) =>
      fs.readdirSync(folder).filter((entry) => {
        try {
          return pattern.test(read(`${folder}/${entry}`));
        } catch {
          return false;
        }
      }).length;
    const threads = () => count('/proc/self/task', (task) => fs.readFileSync(`${task}/comm`), /sliding/);
    const sockets = () => count('/proc/self/fd', fs.readlinkSync, /socket/);
    const own = sockets();
    const look = () => [threads(), sockets() - own];

    await new Limiter(5, 60, { store: 'memory' }).consume('a');
    const limiter = new Limiter(5, 60, options);
    const before = look();
    await limiter.consume('a');
    const during = look();
    await limiter.close();
    while (threads() > 0) await new Promise(setImmediate);
    return [before, during, look()];
  };
  expect(JSON.stringify((await inProcess(watch, strictRedis(server.url))).result)).toBe(
    '[[0,0],[1,1],[0,0]]',
  );
});

test.each(['up', 'absent', 'frozen'])(
  'with Redis %s, one call prints and the process exits unclosed',
  async (state) => {
    if (state === 'absent') await server.kill();
    if (state === 'frozen') await server.freeze();
    const options = { redis: server.url, timeoutMs: state === 'frozen' ? 100 : 20_000 };
    const { result } = await inProcess(
      (Limiter, options) => new Limiter(5, 60, options).consume('a'),
      options,
    );
    expect(result).toMatchObject({ allowed: true, degraded: state !== 'up' });
  },
);

test("a collected limiter's connection closes, and one with a call pending is not collected", async () => {
  const code = `
    new (require('sliding-limiter'))(5, 60, ${JSON.stringify(strictRedis(server.url))})
      .consume('a')
      .then(({ count }) => console.log('count', count));
    setInterval(() => { gc(); console.log('collected'); }, 10);`;
  await server.freeze();
  const app = start(process.execPath, ['--expose-gc', '-e', code]);
  await app.says(/(collected\n){3}/);
  await server.thaw();
  await app.says(/count 1/);
  await until(async () => (await server.otherClients()) === 0);
  expect(app.child.exitCode).toBe(null);
});

test('workers that are ended with calls pending leave no connection behind', async () => {
  const work = `
    const limiter = new (require('sliding-limiter'))(1e9, 60, ${JSON.stringify(strictRedis(server.url))});
    const memory = new (require('sliding-limiter'))(1e9, 60, { store: 'memory' });
    const spend = () => Promise.all([limiter.consume('a'), memory.consume('a')]).then(spend);
    for (let index = 0; index < 500; index++) spend();
    limiter.ready().then(() => require('node:worker_threads').parentPort.postMessage('busy'));`;
  const code = `
    const { Worker } = require('node:worker_threads');
    const once = async () => {
      const worker = new Worker(${JSON.stringify(work)}, { eval: true });
      await require('node:events').once(worker, 'message');
      await worker.terminate();
    };
    (async () => {
      for (let round = 0; round < 5; round++) await Promise.all([once(), once()]);
      console.log('ended');
      setInterval(() => {}, 1000);
    })();`;
  const app = start(process.execPath, ['-e', code]);
  await app.says(/ended/);
  await until(async () => (await server.otherClients()) === 0);
  expect([app.child.exitCode, app.child.signalCode, app.stderr]).toEqual([null, null, '']);
});

test('close lets a ready() under way finish', async () => {
  const limiter = open(5, 10, strictRedis(server.url));
  await expect(Promise.all([limiter.ready(), limiter.close()])).resolves.toEqual([undefined, undefined]);
});

test('process.exit with calls pending is clean', async () => {
  const code = `
    const limiter = new (require('sliding-limiter'))(1e9, 60, ${JSON.stringify(strictRedis(server.url))});
    for (let index = 0; index < 50000; index++) limiter.consume(index).then(() => process.exit(0));`;
  expect((await run(process.execPath, ['-e', code])).stderr).toBe('');
});

test('cluster forks share the count with their primary', async () => {
  const file = path.join(tempFolder(), 'app.js');
  fs.writeFileSync(
    file,
    `const cluster = require('node:cluster');
    const limiter = new (require(${JSON.stringify(root)}))(3, 60, ${JSON.stringify(strictRedis(server.url))});
    limiter.consume('a').then(({ allowed }) => {
      console.log(String(allowed));
      if (cluster.isPrimary) for (let fork = 0; fork < 3; fork++) cluster.fork();
      else cluster.worker.disconnect();
    });`,
  );
  expect((await run(process.execPath, [file])).stdout.trim().split('\n').sort()).toEqual([
    'false',
    'true',
    'true',
    'true',
  ]);
});

/** The class from a new copy of every module, which sees the globals as they are now. */
function reloaded() {
  jest.resetModules();
  const Limiter = require('sliding-limiter');
  expect(Limiter).not.toBe(RateLimiter);
  return Limiter;
}

describe("under Jest's fake timers, which nothing advances", () => {
  function openUnderFakeTimers(...args) {
    jest.useFakeTimers();
    const limiter = new (reloaded())(...args);
    stopLater(() => limiter.close());
    return limiter;
  }

  test.each(['up', 'absent', 'frozen'])('calls settle with Redis %s', async (state) => {
    if (state === 'absent') await server.kill();
    if (state === 'frozen') await server.freeze();
    const timeoutMs = state === 'frozen' ? 100 : 20_000;
    const limiter = openUnderFakeTimers(2, 60, { redis: server.url, timeoutMs });
    const first = limiter.consume('a');
    // The first call leaves alone, so the others have to wait for a turn of the event loop.
    await Promise.resolve();
    const others = [limiter.consume('a'), limiter.consume('a')];
    expect(jest.getTimerCount()).toBe(0);
    const decisions = await Promise.all([first, ...others]);
    expect(verdicts(decisions)).toEqual([true, true, false]);
    expect(decisions.map(({ degraded }) => degraded)).toEqual(Array(3).fill(state !== 'up'));
  });

  test("a wait on Redis ends by Redis's clock", async () => {
    const limiter = openUnderFakeTimers(1, 0.3, strictRedis(server.url));
    const decisions = await Promise.all([limiter.wait('a'), limiter.wait('a')]);
    expect(verdicts(decisions)).toEqual([true, true]);
  });
});

test('jest.resetModules leaves the old limiter working beside the new', async () => {
  const options = strictRedis(server.url);
  const old = open(5, 60, options);
  await old.consume('a');
  const fresh = new (reloaded())(5, 60, options);
  expect((await fresh.consume('a')).count).toBe(2);
  // The new copy's last limiter closes while the old one has a call under way.
  await server.freeze();
  const pending = old.consume('a');
  await fresh.close();
  await server.thaw();
  expect((await pending).count).toBe(3);
});

test('Jest with --detectOpenHandles finds nothing in a suite that closes nothing', async () => {
  const folder = tempFolder();
  fs.writeFileSync(
    path.join(folder, 'user.test.js'),
    `const RateLimiter = require(${JSON.stringify(root)});
    test.each([${JSON.stringify(strictRedis(server.url))}, { store: 'memory' }])('%j', async (options) => {
      expect(await new RateLimiter(5, 60, options).isAllowed('a')).toEqual({ allowed: true, count: 1 });
    });`,
  );
  const config = JSON.stringify({ rootDir: folder, transform: {} });
  const { stderr } = await run(process.execPath, [
    require.resolve('jest/bin/jest'),
    '--detectOpenHandles',
    '--config',
    config,
  ]);
  expect(stderr).toContain('2 passed');
  expect(stderr).not.toMatch(/open handle|did not exit/);
});
