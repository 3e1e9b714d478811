// Logins that change while the app runs.

const { ConcurrencyLimiter } = require('sliding-limiter');
const { startTwemproxy } = require('../support/gateways');
const { inProcess, start } = require('../support/processes');
const { startRedis } = require('../support/redis');
const { open, PATIENT, record, strictRedis, track } = require('../support/stores');
const { startCluster, startSentinels } = require('../support/topologies');
const { atOnce, until } = require('../support/util');

const config = ['user app on >token0 ~* +@all', 'user next on >token1 ~* +@all'];
const usersOf = async ({ client }) => (await client.client('LIST')).match(/(?<=user=)(app|next)/g) ?? [];
const onRedis = async (limiter) =>
  (await atOnce(20, (id) => limiter.consume(id))).every((it) => !it.degraded);

const TOPOLOGIES = {
  'one server': async () => {
    const server = await startRedis({ config });
    return { servers: [server], redis: { url: server.url } };
  },
  Sentinel: async () => {
    const { primary, redis } = await startSentinels({ config });
    return { servers: [primary], redis };
  },
  'a cluster': async () => {
    const { nodes, redis } = await startCluster({ primaries: 2, config });
    return { servers: nodes, redis };
  },
};

test.each(Object.keys(TOPOLOGIES))('on %s, new and open connections get the latest login', async (name) => {
  const { servers, redis } = await TOPOLOGIES[name]();
  let login = { password: 'token0' };
  const limiter = open(1e6, 60, {
    redis: { ...redis, username: 'app', credentials: async () => login },
    ...PATIENT,
  });
  expect(await onRedis(limiter)).toBe(true);

  login = { password: 'rotated', expiresAt: new Date(Date.now() + 4000) };
  for (const { client } of servers) {
    await client.acl('SETUSER', 'app', 'resetpass', '>rotated');
    await client.client('KILL', 'USER', 'app');
  }
  await until(() => onRedis(limiter));

  const events = record(limiter);
  const connections = () =>
    atOnce(servers.length, async (index) =>
      (await servers[index].client.client('LIST')).match(/^id=\d+(?=.*cmd=(eval|auth).*user=(app|next))/gm),
    );
  const before = await connections();
  login = { username: 'next', password: 'token1' };
  for (const server of servers) await until(async () => `${await usersOf(server)}` === 'next');
  expect([await onRedis(limiter), await connections(), events]).toEqual([true, before, []]);
});

test.each([
  [
    'throws',
    () => {
      throw new Error('no role');
    },
    'redis.credentials failed: no role',
  ],
  ['rejects', () => Promise.reject('no role'), 'redis.credentials failed: no role'],
  ['returns nothing', () => {}, 'it must return { username, password }'],
  ['returns the token alone', () => 'token0', 'it must return { username, password }'],
  ['gives seconds', () => ({ password: 'token0', expiresAt: 1.8e9 }), 'a Date or epoch milliseconds'],
  ['gives a wrong password', () => ({ password: 'token0?' }), 'WRONGPASS'],
])('a function that %s is an outage with that cause, until it is mended', async (_, broken, cause) => {
  const { url } = await startRedis({ config });
  let provide = broken;
  const limiter = open(5, 60, strictRedis({ url, username: 'app', credentials: () => provide() }));
  const error = await limiter.consume('a').catch((it) => it);
  expect(error).toMatchObject({ code: 'STORE_UNAVAILABLE', message: expect.stringContaining(cause) });
  expect(error.message).not.toContain('token0');
  provide = () => ({ password: 'token0' });
  await until(() => limiter.consume('a').catch(() => false));
});

test('a function that hangs is named, and is asked again in the end', async () => {
  const { url } = await startRedis({ config });
  let calls = 0;
  const credentials = () => (calls++ === 0 ? new Promise(() => {}) : { username: 'app', password: 'token0' });
  const limiter = open(5, 60, { ...strictRedis({ url, credentials }), timeoutMs: 200 });
  await expect(limiter.consume('a')).rejects.toThrow('redis.credentials has not answered');
  await until(() => limiter.consume('a').catch(() => false));
});

test('a renewal that fails leaves the connection working, and is tried again', async () => {
  const server = await startRedis({ config });
  const answers = [
    { username: 'app', password: 'token0', expiresAt: Date.now() + 3000 },
    null,
    { username: 'next', password: 'token1' },
  ];
  const limiter = open(1e6, 60, strictRedis({ url: server.url, credentials: () => answers.shift() }));
  await until(async () => (await limiter.consume('a')) && `${await usersOf(server)}` === 'next');
});

test('renewal keeps neither the process nor a dropped limiter alive', async () => {
  const server = await startRedis({ config });
  const task = (Limiter, url) => {
    const credentials = () => ({ username: 'app', password: 'token0', expiresAt: Date.now() + 3_600_000 });
    return new Limiter(5, 60, { redis: { url, credentials }, timeoutMs: 20_000 }).consume('a');
  };
  expect((await inProcess(task, server.url)).result.degraded).toBe(false);

  const code = `(${task})(require('sliding-limiter'), '${server.url}').then(console.log); setInterval(gc, 10);`;
  const app = start(process.execPath, ['--expose-gc', '-e', code]);
  await app.says(/degraded: false/);
  await until(async () => (await usersOf(server)).length === 0);
  expect(app.child.exitCode).toBe(null);
});

describe('a password that the server does not need', () => {
  const password = 'needless';
  const withPassword = (url) => url.replace('//', `//:${password}@`);

  test.each([
    ['a URL with a database', async () => `${withPassword((await startRedis()).url)}/2`],
    ['the default user', async () => ({ url: (await startRedis()).url, username: 'default', password })],
    ['Sentinels', async () => ({ ...(await startSentinels()).redis, password, sentinelPassword: password })],
    ['a cluster', async () => ({ ...(await startCluster({ primaries: 2 })).redis, password })],
    ['twemproxy', async () => withPassword(await startTwemproxy([await startRedis()]))],
  ])('is no outage with %s', async (_, start) => {
    const options = strictRedis(await start());
    expect(await onRedis(open(5, 60, options))).toBe(true);
    expect((await track(new ConcurrencyLimiter(1, options)).acquire('a')).allowed).toBe(true);
  });

  test('leaves the connection open when it is renewed', async () => {
    const server = await startRedis();
    let calls = 0;
    const credentials = () => ({ password: `${password}${++calls}`, expiresAt: Date.now() + 500 });
    const limiter = open(1e6, 60, strictRedis({ url: server.url, credentials }));
    await limiter.ready();
    const connections = await server.info('total_connections_received');
    await until(async () => (await server.commandStats('auth')).calls >= 3);
    expect(await onRedis(limiter)).toBe(true);
    expect(await server.info('total_connections_received')).toBe(connections);
  });

  test('is still refused for a user that does not exist', async () => {
    const redis = { url: (await startRedis()).url, username: 'nobody', password };
    await expect(open(5, 60, strictRedis(redis)).ready()).rejects.toThrow('WRONGPASS');
  });
});
