// Waiters in real time, against other limiters and processes.

const { RateLimiter } = require('sliding-limiter');
const { command } = require('../cli/command');
const { askReleased, open: openPermits } = require('../concurrency/support');
const { stopLater } = require('../support/cleanup');
const { connect } = require('../support/clients');
const { start } = require('../support/processes');
const { startRedis } = require('../support/redis');
const { open, strictRedis } = require('../support/stores');
const { startCluster } = require('../support/topologies');
const { sleep, until } = require('../support/util');

let [server, cluster] = [];
beforeAll(async () => {
  [server, cluster] = await Promise.all([startRedis(), startCluster()]);
});

/** Runs the task again and again until the test ends, and counts the runs. */
function keepDoing(task) {
  const work = { runs: 0, isOver: false };
  const done = (async () => {
    for (; !work.isOver; work.runs++) await task();
  })().catch(() => {});
  stopLater(() => Object.assign(work, { isOver: true }));
  return Object.assign(work, { done });
}

function inBackground(task, options) {
  const code = `(${task})(require('sliding-limiter'), ${JSON.stringify(options)})`;
  return start(process.execPath, ['-e', code]);
}

describe.each([
  ['one server', () => server.url],
  ['a cluster', () => ({ cluster: cluster.nodes.map(({ url }) => url) })],
  ["the app's client", () => connect('ioredis', server.url)],
])('on %s', (_, redisOf) => {
  test.each([
    ['log', 'consume'],
    ['log', 'wait'],
    ['bucket', 'consume'],
    ['bucket', 'wait'],
  ])('a large cost gets into a %s that small calls of %s keep full', async (algorithm, method) => {
    const options = { ...strictRedis(await redisOf()), algorithm };
    const [limiter, other] = [open(50, 0.5, options), open(50, 0.5, options)];
    const small = keepDoing(() => other[method]('a').then(() => sleep(1)));
    await until(() => small.runs > 100);
    expect(await limiter.wait('a', { cost: 40 })).toMatchObject({ allowed: true });
    const before = other.stats().allowed;
    await until(() => other.stats().allowed > before);
  });

  test('a group gets in although others keep each of its limits full', async () => {
    const options = strictRedis(await redisOf());
    const pair = () => [open(20, 0.4, options), open(30, 0.3, options)];
    const rivals = pair().map((limiter) => keepDoing(() => limiter.consume('a').then(() => sleep(5))));
    await until(() => rivals.every(({ runs }) => runs > 50));
    const entries = pair().map((limiter) => ({ limiter, id: 'a', cost: 18 }));
    expect(await RateLimiter.waitAll(entries)).toMatchObject({ allowed: true });
  });

  test.each([
    [1, 1],
    [4, 2],
  ])('lines for permits take turns, at limits of %i and %i', async (...limits) => {
    const options = { ...strictRedis(await redisOf()), name: 'jobs' };
    let [running, most] = [0, 0];
    const line = (limiter) =>
      Array.from({ length: 8 }, () =>
        keepDoing(async () => {
          const permit = await limiter.wait('a');
          most = Math.max(most, ++running);
          await sleep(5);
          running--;
          await permit.release();
        }),
      );
    const runs = (workers) => workers.reduce((sum, worker) => sum + worker.runs, 0);
    const first = line(openPermits(limits[0], options));
    await until(() => runs(first) > 20);
    const second = line(openPermits(limits[1], options));
    await until(() => runs(second) > 10);
    const before = runs(first);
    await until(() => runs(first) > before + 10);
    expect(most).toBe(limits[0]);
  });
});

test('in memory, a permit goes to a waiter with a lower limit too', async () => {
  const limiter = openPermits(3, { store: 'memory' });
  const job = async () => {
    const permit = await limiter.wait('a');
    await sleep(2);
    await permit.release();
  };
  const workers = Array.from({ length: 6 }, () => keepDoing(job));
  await until(() => workers[5].runs > 2);
  const permit = await limiter.wait('a', { limit: 1 });
  expect(permit.count).toBe(1);
  await until(() => limiter.stats().held === 3);
});

test('a waiter on a plain sorted set gets in, and leaves only hits behind', async () => {
  const options = { ...strictRedis(server.url), layout: 'zset' };
  const [limiter, other] = [open(1, 0.2, options), open(1, 0.2, options)];
  const rival = keepDoing(() => other.consume('a', { limit: 1 }).then(() => sleep(0)));
  await until(() => other.stats().allowed > 1);
  for (let turn = 0; turn < 3; turn++) await limiter.wait('a');
  rival.isOver = true;
  await rival.done;
  expect((await server.client.zrange(`${options.prefix}a`, 0, -1)).join()).not.toContain('place');
});

describe('a place', () => {
  const KINDS = {
    log: {},
    bucket: { algorithm: 'bucket' },
    permits: undefined,
  };
  const waitOn = (Limiter, { kind, options }) => {
    const limiter =
      kind === 'permits' ? new Limiter.ConcurrencyLimiter(9, options) : new Limiter(9, 600, options);
    limiter.wait('a', { limit: 1 }).catch(() => {});
    return limiter;
  };

  /** A waiter with a limit of 1 holds the place, and `passes` says whether a call with a high limit gets in. */
  async function held(kind, wait) {
    const options = { ...strictRedis(server.url), ...(KINDS[kind] && { ...KINDS[kind], denyCacheMs: 0 }) };
    const limiter = kind === 'permits' ? openPermits(9, options) : open(9, 600, options);
    const take = () =>
      limiter[kind === 'permits' ? 'acquire' : 'consume']('a', {
        limit: 100_000,
        ...(kind === 'bucket' && { limit: 1, burst: 100_000 }),
      });
    await take();
    const waiter = wait({ kind, options });
    const passes = async () => {
      const answer = await take();
      await answer.release?.();
      return answer.allowed;
    };
    await until(async () => !(await passes()));
    return { waiter, passes, options, limiter };
  }
  const inOtherProcess = (input) => inBackground(waitOn, input);

  test('lasts while its holder lives, and ends within 3 s of its death', async () => {
    const places = await Promise.all(Object.keys(KINDS).map((kind) => held(kind, inOtherProcess)));
    const passes = () => Promise.all(places.map((place) => place.passes()));
    await sleep(3500);
    expect(await passes()).toEqual([false, false, false]);
    await Promise.all(places.map(({ waiter }) => waiter.kill()));
    await sleep(3020);
    expect(await passes()).toEqual([true, true, true]);
  });

  test('ends when its limiter closes', async () => {
    const places = await Promise.all(
      Object.keys(KINDS).map((kind) => held(kind, (input) => waitOn(RateLimiter, input))),
    );
    await Promise.all(places.map(({ waiter }) => waiter.close()));
    expect(await Promise.all(places.map(({ passes }) => passes()))).toEqual([true, true, true]);
  });

  test('is no block to the command', async () => {
    const { options } = await held('log', inOtherProcess);
    const { stdout } = await command([
      'inspect',
      'a',
      '--json',
      '--redis',
      server.url,
      '--prefix',
      options.prefix,
    ]);
    expect(stdout).toMatch(/"count": ?[1-9]/);
    expect(stdout).not.toMatch(/"blockedUntil": ?"/);
  });

  test('is a permit to the released script, and to nobody else', async () => {
    const { options, limiter } = await held('permits', inOtherProcess);
    expect(await askReleased(server, `${options.prefix}c1:9:a`, 30_000, 2, 'first', 3, 'second')).toEqual([
      -2, 3,
    ]);
    expect(await limiter.acquire('a')).toMatchObject({ allowed: false, count: 2 });
  });

  test('on a plain sorted set is a hit that expires within 4 s', async () => {
    const options = { ...strictRedis(server.url), layout: 'zset' };
    const [limiter, key] = [open(9, 600, options), `${options.prefix}a`];
    await limiter.consume('a');
    const waiter = inOtherProcess({ kind: 'zset', options });
    const hasPlace = async () => (await server.client.zrange(key, 0, -1)).join().includes('place-');
    await until(async () => (await limiter.consume('a', { limit: 100_000 })) && hasPlace());
    await waiter.kill();
    const { count } = await limiter.peek('a');
    await sleep(4020);
    expect(await limiter.peek('a')).toMatchObject({ count: count - 1 });
  });
});
