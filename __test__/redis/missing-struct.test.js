// A server that runs scripts, but whose Lua lacks the `struct` library.

const { command } = require('../cli/command');
const { open: openPermits } = require('../concurrency/support');
const { openQuota } = require('../quota/support');
const { connect } = require('../support/clients');
const { startProxy } = require('../support/proxy');
const { startRedis } = require('../support/redis');
const { open, PATIENT } = require('../support/stores');

const CAUSE = /Lua has no working struct library/;

describe.each([
  ['is not defined', (script) => script.replaceAll('struct.', 'absent.')],
  ['is nil', (script) => `local struct\n${script}`],
  ['has no 48-bit numbers', (script) => script.replaceAll('I6', 'I4')],
])('where struct %s', (_, spoil) => {
  let url;
  beforeAll(async () => {
    const rewrite = ([name, ...rest]) =>
      name.toUpperCase() === 'EVAL' ? [name, spoil(rest[0]), ...rest.slice(1)] : [name, ...rest];
    ({ url } = await startProxy(await startRedis(), { rewrite }));
  });

  test.each([
    ['a log', (options) => open(5, 10, options)],
    ['a bucket', (options) => open(5, 10, { ...options, algorithm: 'bucket' })],
    ['the zset layout', (options) => open(5, 10, { ...options, layout: 'zset' })],
    ['a quota', (options) => openQuota(5, 'month', { ...options, name: 'calls' })],
    ['permits', (options) => openPermits(5, options)],
    ['a client', async (options) => open(5, 10, { ...options, redis: await connect('ioredis', url) })],
  ])('ready names it for %s', async (_, make) => {
    const limiter = await make({ redis: url, ...PATIENT });
    await expect(limiter.ready()).rejects.toThrow(CAUSE);
  });

  test('doctor names it, and fails', async () => {
    const { code, stdout } = await command(['doctor', '--json', '--redis', url]);
    expect(code).toBe(1);
    expect(JSON.parse(stdout).checks.filter(({ status }) => status === 'fail')).toMatchObject([
      { check: 'Limiting', found: expect.stringMatching(CAUSE), remedy: expect.stringContaining('Valkey') },
    ]);
  });
});
