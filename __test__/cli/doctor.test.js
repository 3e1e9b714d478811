// `doctor`, and the ACL rows of docs/reference/redis.md for the command and for `trackDenials`.

const { blocks, read } = require('../docs/pages');
const { startRedis, stoppedRedis } = require('../support/redis');
const { open, PATIENT } = require('../support/stores');
const { makeCertificates, startCluster, startSentinels, startTls } = require('../support/topologies');
const { atOnce } = require('../support/util');
const { command } = require('./command');

const PAGE = 'docs/reference/redis.md';
const RULES = blocks(PAGE, 'text')
  .find((text) => text.startsWith('ACL SETUSER limiter'))
  .trim()
  .split(' ')
  .slice(3);
const added = (row) =>
  new RegExp(`^\\| ${row}[^|]*\\| \`(.*?)\``, 'm').exec(read(PAGE))[1].replace('\\', '').split(' ');
const [DENIALS, COMMAND] = [added('`trackDenials` or `overrides`'), added('The command')];

async function login(server, rules) {
  await server.client.acl('SETUSER', 'app', 'reset', ...rules);
  return `redis://app:password@127.0.0.1:${server.port}`;
}

async function doctor(url, ...args) {
  const { code, stdout } = await command(['doctor', '--json', '--redis', url, ...args]);
  const { ok, checks } = JSON.parse(stdout);
  expect(code).toBe(ok ? 0 : 1);
  const found = (name) => checks.filter(({ check }) => check === name).map((one) => one.found);
  const remedies = checks.filter(({ remedy }) => remedy).map(({ status, remedy }) => `${status}: ${remedy}`);
  return { found, remedies, stdout };
}

test('the documented grants leave nothing to remedy, and nothing behind', async () => {
  const server = await startRedis();
  const { found, remedies } = await doctor(await login(server, [...RULES, ...DENIALS, ...COMMAND]));
  expect([remedies, found('Topology'), await server.client.dbsize()]).toEqual([[], ['one server'], 0]);
  expect(found('Server')[0]).toMatch(/^(Redis|Valkey) \d/);
});

test('it names each grant that is missing', async () => {
  const server = await startRedis();
  const all = [...RULES, ...DENIALS, ...COMMAND];
  for (const grant of all.filter((rule) => /^[+~]/.test(rule))) {
    const { remedies } = await doctor(
      await login(
        server,
        all.filter((rule) => rule !== grant),
      ),
    );
    const status = RULES.includes(grant) ? 'fail' : 'warn';
    const words = remedies.find((text) => text.startsWith(status))?.split(' ');
    expect(words?.filter((word) => /^[+~]/.test(word))).toEqual([grant]);
  }
}, 120_000);

test("trackDenials' grants are enough for a flood, and the command's for the command", async () => {
  const server = await startRedis();
  const redis = await login(server, [...RULES, ...DENIALS]);
  for (const round of [0, 1]) {
    const limiter = open(1, 600, { redis, trackDenials: true, onStoreError: 'throw', ...PATIENT });
    await atOnce(1800, (at) => limiter.consume(at < 900 ? 'ada' : `${round}-${at}`, { cost: at ? 2 : 1 }));
    await limiter.close();
  }
  await login(server, [...RULES, ...DENIALS, ...COMMAND]);
  const top = await command(['top', '--denied', '--json', '--redis', redis]);
  expect(JSON.parse(top.stdout)[0]).toMatchObject({ id: 'ada', denials: 1799 });
  await login(server, [...RULES, ...COMMAND]);
  for (const line of ['list', 'top', 'inspect ada', 'block ada 60', 'unblock ada', 'reset ada'])
    expect(await command([...line.split(' '), '--redis', redis])).toMatchObject({ code: 0, stderr: '' });
});

test.each([
  [['maxmemory-policy volatile-lru'], /^warn: Set maxmemory-policy noeviction/],
  [['maxmemory 1'], /^fail: Raise maxmemory/],
  [['requirepass other'], /^fail: Put the right user and password/],
])('%j has its remedy', async (config, remedy) => {
  expect((await doctor((await startRedis({ config })).url)).remedies).toEqual([
    expect.stringMatching(remedy),
  ]);
});

test('a replica, a wrong password and a server that is down all fail', async () => {
  const [primary, stopped] = [await startRedis(), await stoppedRedis()];
  const replica = await startRedis({ config: [`replicaof 127.0.0.1 ${primary.port}`] });
  expect((await doctor(replica.url)).remedies).toEqual([expect.stringContaining("fail: Use the primary's")]);
  expect((await doctor(stopped.url)).remedies).toEqual([
    expect.stringContaining('fail: Check that Redis is'),
  ]);
  const { remedies, stdout } = await doctor(`redis://ada:hunter2@127.0.0.1:${primary.port}`);
  expect(remedies).toEqual([expect.stringContaining('fail: Put the right user')]);
  expect(stdout).not.toContain('hunter2');
});

test('it tries the zset layout when asked to', async () => {
  const server = await startRedis();
  const url = await login(server, [...RULES, ...COMMAND, ...added('The zset'), '-zcount']);
  expect((await doctor(url, '--layout', 'zset')).remedies).toEqual(['fail: Add to the ACL: +zcount']);
});

test("it examines each of a cluster's primaries from one node's URL", async () => {
  const { nodes } = await startCluster();
  const rules = [...RULES, ...DENIALS, ...COMMAND, ...added('A cluster')];
  const [url] = await Promise.all(nodes.map((node) => login(node, rules)));
  const { found, remedies } = await doctor(url);
  expect([remedies, found('Topology'), found('Server').length]).toEqual([[], ['a cluster of 3 shards'], 3]);
  await login(nodes[2], [...rules, '-lset']);
  expect((await doctor(url)).remedies).toEqual(['fail: Add to the ACL: +lset']);
  await login(nodes[0], RULES);
  expect((await doctor(url)).remedies).toEqual([expect.stringContaining('+cluster|slots')]);
});

test('it goes through Sentinels', async () => {
  const { sentinels, primary } = await startSentinels({ password: 'data', sentinelPassword: 'watch' });
  const args = sentinels.flatMap(({ port }) => ['--sentinel', `redis://:watch@127.0.0.1:${port}`]);
  const { found, remedies } = await doctor('redis://:data@127.0.0.1', ...args, '--primary', 'main');
  expect([remedies, found('Server')]).toEqual([[], [expect.stringContaining(`:${primary.port}`)]]);
});

test('it trusts the CA that it is given', async () => {
  const certificates = await makeCertificates();
  const url = `rediss://127.0.0.1:${(await startTls(certificates, [])).tlsPort}`;
  expect((await doctor(url)).remedies).toEqual([expect.stringContaining('--ca')]);
  const files = { ca: 'ca.crt', cert: 'client.crt', key: 'client.key' };
  const args = Object.entries(files).map(([option, name]) => `--${option}=${certificates.file(name)}`);
  expect((await doctor(url, ...args)).remedies).toEqual([]);
});
