const { command, saved } = require('../cli/command');
const { startProxy } = require('../support/proxy');
const { startRedis } = require('../support/redis');
const { open, PATIENT } = require('../support/stores');
const { inTurn } = require('../support/util');

describe('on Redis', () => {
  let [server, url] = [];
  const cli = (...args) => command(args, { env: { REDIS_URL: url } });
  const json = async (...args) => JSON.parse((await cli(...args, '--json')).stdout);
  const api = (options) =>
    open(5, 600, { redis: server.url, name: 'api', denyCacheMs: 0, ...PATIENT, ...options });
  const bucket = (options) => api({ algorithm: 'bucket', burst: 20, ...options });
  beforeEach(async () => {
    server = await startRedis();
    url = server.url;
  });

  test('list, top and inspect show buckets beside logs', async () => {
    const limiter = bucket({ trackDenials: true });
    await inTurn(2, () => limiter.consume('ada', { cost: 12 }));
    await Promise.all([limiter.close(), api().consume('ada')]);
    expect(await json('list')).toEqual([
      { name: 'api', windowInSeconds: 600, ids: 1, hasDenials: false },
      { name: 'api', algorithm: 'bucket', windowInSeconds: 600, ids: 1, hasDenials: true },
    ]);
    const row = { algorithm: 'bucket', id: 'ada', count: 12, oldestHit: null };
    expect(await json('top')).toMatchObject([row, { count: 1 }]);
    expect(await json('top', '--denied')).toMatchObject([{ ...row, denials: 1 }]);
    expect((await cli('inspect', 'ada')).stdout).toMatch(/api \[bucket\] +10 min +12 /);
    expect(await cli('reset', 'ada', '--name=api')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('--algorithm'),
    });
    expect(await json('reset', 'ada', '--algorithm=bucket')).toMatchObject([
      { count: 0, before: { count: 12 } },
    ]);
  });

  test('a block and its end leave the count and the rate as they were', async () => {
    const limiter = bucket();
    await limiter.consume('ada', { cost: 20 });
    await json('block', 'ada', '3600');
    expect((await limiter.peek('ada')).retryAfterMs).toBeGreaterThan(3e6);
    await json('unblock', 'ada');
    expect(await limiter.peek('ada')).toMatchObject({ allowed: false, count: 20 });
  });

  test('an id that it has not seen is blocked under the algorithm that its keys show, or that is given', async () => {
    const limiter = bucket();
    await limiter.consume('ada');
    const block = (id, ...more) => json('block', id, '60', '--name=api', '--window=600', ...more);
    expect(await block('bob')).toMatchObject([{ algorithm: 'bucket' }]);
    ({ url } = await startProxy(server, { rewrite: (words) => (words[0] === 'SCAN' ? ['UNKNOWN'] : words) }));
    await Promise.all([block('cy', '--algorithm=bucket'), block('di')]);
    const peeks = await Promise.all([limiter.peek('bob'), limiter.peek('cy'), api().peek('di')]);
    expect(peeks.map(({ allowed }) => allowed)).toEqual([false, false, false]);
  });
});

describe('replay --burst', () => {
  // Two ids each make 30 calls at once, and one more after two seconds.
  const line = (id, second) => JSON.stringify({ time: `2024-03-05T13:00:0${second}Z`, id });
  const lines = ['a', 'b'].flatMap((id) => [...Array(30).fill(line(id, 0)), line(id, 2)]);
  const replay = (...args) => command(['replay', saved(lines.join('\n')), '--id=id', '--limit=1/s', ...args]);

  test('gives each id a bucket of its own', async () => {
    const report = JSON.parse((await replay('--burst=20', '--json')).stdout);
    expect(report).toMatchObject({ allowed: 42, denied: 20, windows: [{ limit: 1, burst: 20, denied: 20 }] });
    const { stdout } = await replay('--burst=1.5k');
    expect(stdout).toContain('At 1 per 1 s, with bursts to 1,500:\n0 of 62');
    expect(stdout).not.toContain('Overshoot');
  });

  test.each([
    [['--burst=many'], 'Write a count'],
    [['--burst=5', '--limit=100/h'], 'takes one --limit'],
  ])('refuses %j', async (args, message) => {
    expect(await replay(...args)).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
  });
});
