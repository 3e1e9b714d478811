// Overrides between processes, on Redis's own clock.

const { command } = require('../cli/command');
const { startLinkedRedis, TRANSPORTS } = require('../support/outages');
const { inProcess, start } = require('../support/processes');
const { startProxy } = require('../support/proxy');
const { startRedis } = require('../support/redis');
const { open, PATIENT, strictRedis } = require('../support/stores');
const { startCluster, startSentinels } = require('../support/topologies');
const { atOnce, until } = require('../support/util');
const FROZEN = require('../redis/formats/overrides.json');

const ON = { name: 'api', overrides: true };
const limitOf = async (limiter, id = 'a') => (await limiter.peek(id)).limit;

/** Keeps 64 calls in flight. Whenever acme's answer changes, it prints that, and when the old one was last asked for. */
async function busyWorker(Limiter, options) {
  const limiter = new Limiter(1e9, 1, options).on('degraded', () => {});
  const load = async (_, id) => {
    for (;;) await limiter.consume(id).then(() => new Promise(setImmediate));
  };
  Array.from({ length: 64 }, load);
  for (let [last, lastAskedAt] = ['', 0]; ; await new Promise(setImmediate)) {
    const askedAt = Date.now();
    const { limit, degraded } = await limiter.peek('acme');
    const state = `${limit} ${degraded ? 'degraded' : 'exact'}`;
    if (state !== last) console.log(state, `${lastAskedAt}`);
    [last, lastAskedAt] = [state, askedAt];
  }
}

test('one set by the command reaches four busy processes within 2 s, and survives an outage', async () => {
  const server = await startRedis();
  const link = await startProxy(server);
  const options = JSON.stringify({ ...ON, ...PATIENT, redis: link.url, maxWaitMs: 20_000 });
  const code = `(${busyWorker})(require('sliding-limiter'), ${options})`;
  const workers = Array.from({ length: 4 }, () => start(process.execPath, ['-e', code]));
  const allSay = (pattern) => Promise.all(workers.map((worker) => worker.says(pattern)));
  await allSay(/1000000000 exact/);

  const { stdout } = await command(['override', 'acme', '5k', '--for=7d', '--json', '--redis', server.url]);
  const setAt = Date.parse(JSON.parse(stdout)[0].until) - 7 * 86_400_000;
  // No call that is made 2 s later may go by the old limit, however slow the machine.
  for (const [, lastAskedAt] of await allSay(/5000 exact (\d+)\n/))
    expect(lastAskedAt - setAt).toBeLessThan(2000);

  link.cut();
  await allSay(/5000 degraded/);
  link.mend();
  await allSay(/5000 degraded \d+\n5000 exact/);
  await command(['override', 'acme', '--clear', '--redis', server.url]);
  await allSay(/5000 exact \d+\n1000000000 exact/);
});

test.each([
  ['one server', async () => (await startRedis()).url],
  ['Sentinels', async () => (await startSentinels()).redis],
  ['a cluster', async () => (await startCluster()).redis],
])('a new process on %s obeys one from its first decision', async (_, begin) => {
  const options = { ...strictRedis(await begin()), ...ON };
  await open(1, 60, options).override('a', 7);
  const firstCalls = async (Limiter, options) => {
    const [one, other] = [0, 1].map(() => new Limiter(1, 60, options));
    const [alone, group] = await Promise.all([
      one.consume('a'),
      Limiter.consumeAll([{ limiter: other, id: 'a' }]),
    ]);
    return [alone.limit, group.decisions[0].limit];
  };
  expect((await inProcess(firstCalls, options)).result).toEqual([7, 7]);
});

test.each(TRANSPORTS)(
  'on %s a change is refused in an outage, and one made elsewhere is seen after it',
  async (transport) => {
    const redis = await startLinkedRedis(transport);
    const limiter = redis.make(1, 60, ON);
    await limiter.override('a', 7);
    await redis.cut(limiter);
    await expect(limiter.override('b', 9)).rejects.toMatchObject({ code: expect.stringMatching(/^STORE_/) });
    expect([await limitOf(limiter), await limitOf(limiter, 'b')]).toEqual([7, 1]);
    await open(1, 60, { ...ON, ...PATIENT, redis: redis.server.url }).override('a', 8);
    redis.link.mend();
    await until(async () => (await limitOf(limiter)) === 8);
  },
);

describe('on one server', () => {
  let server;
  const api = (...policy) => open(...policy, { ...ON, ...PATIENT, redis: server.url });
  const cli = (...args) => command(args, { env: { REDIS_URL: server.url } });
  const json = async (...args) => JSON.parse((await cli(...args, '--json')).stdout);
  const WINDOWS = [1, 60].map((windowInSeconds) => ({ limit: 2, windowInSeconds }));
  beforeEach(async () => {
    server = await startRedis();
  });

  // The fixture is frozen: every release must read it as this one does.
  test('the stored format is read, and written with a TTL', async () => {
    await server.client.hset(FROZEN.key, FROZEN.fields);
    const limiter = api(WINDOWS);
    expect(JSON.parse(JSON.stringify(await limiter.listOverrides()))).toEqual(FROZEN.listed);
    await limiter.override('new', [3, 4]);
    expect(await server.client.hget(FROZEN.key, '"new"')).toMatch(/^\d{13} 1000,60000 3,4$/);
    expect(await server.client.pttl(FROZEN.key)).toBeGreaterThan(365 * 86_400_000);
  });

  test('a window that a deploy adds keeps its own limit', async () => {
    await api(2, 60).override('a', 50);
    expect((await api(WINDOWS).peek('a')).windows.map(({ limit }) => limit)).toEqual([2, 50]);
  });

  test('a cached denial does not outlast an override', async () => {
    const limiter = open(0, 60, { ...ON, ...PATIENT, redis: server.url, denyCacheMs: 60_000 });
    await limiter.consume('a');
    await limiter.override('a', 1);
    expect((await limiter.consume('a')).allowed).toBe(true);
  });

  test('a limiter for each request reads the overrides once', async () => {
    await api(1, 60).override('a', 50);
    await atOnce(200, () => api(1, 60).consume('a'));
    expect((await server.commandStats('hgetall')).calls).toBeLessThanOrEqual(2);
  });

  test('the command sets, shows and clears them', async () => {
    const limiter = api(WINDOWS);
    await limiter.consume('busy');
    expect((await cli('override', 'acme', '50', '1.5k', '--for', '90min')).stdout).toContain(
      'to 50 and 1,500 for',
    );
    await until(async () => (await limitOf(limiter, 'acme')) === 50);
    expect(await json('overrides')).toMatchObject([{ name: 'api', id: 'acme', limit: [50, 1500] }]);
    expect(await json('list')).toMatchObject([{ ids: 1, overrides: 1 }]);
    expect(await json('inspect', 'acme')).toMatchObject([{ count: 0, override: { limit: [50, 1500] } }]);
    await json('override', 'acme', '--clear');
    expect(await limiter.listOverrides()).toEqual([]);
  });

  test('the command refuses the hash of an id, which no decision would look up', async () => {
    const { code, stderr } = await cli('override', `#${'a'.repeat(43)}`, '5');
    expect([code, stderr]).toEqual([2, expect.stringContaining('the id itself')]);
  });

  test.each([
    [['5'], 2, 'so give 2 limits'],
    [['5', '6', '--clear'], 2, 'either a limit or --clear'],
    [['5', 'many'], 2, 'Write a count'],
    [['5', '6', '--for=1M'], 2, 'write 30d'],
    [['5', '6', '--name=other'], 1, 'overrides: true'],
    [['--clear'], 1, 'has no override'],
  ])('the command refuses %j', async (args, code, cause) => {
    const limiter = api(WINDOWS);
    await limiter.ready();
    expect(await cli('override', 'acme', ...args)).toMatchObject({
      code,
      stderr: expect.stringContaining(cause),
    });
    expect(await limiter.listOverrides()).toEqual([]);
  });
});
