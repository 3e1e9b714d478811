// The primary becomes a replica and keeps its connections, while its address moves to the new one.

const { ConcurrencyLimiter } = require('sliding-limiter');
const WasmLimiter = require('sliding-limiter/wasm');
const { close, connect, openPool } = require('../support/clients');
const { inProcess } = require('../support/processes');
const { startProxy } = require('../support/proxy');
const { startRedis } = require('../support/redis');
const { open, PATIENT, record, track } = require('../support/stores');
const { atOnce, sleep, until } = require('../support/util');

let [old, next, proxy] = [];
beforeEach(async () => {
  [old, next] = await atOnce(2, () => startRedis());
  proxy = await startProxy(old);
});

async function failOver() {
  await old.client.replicaof(next.host, next.port);
  proxy.server = next;
}

const takesWrites = (limiter) => until(async () => !(await limiter.consume('a')).degraded, 10_000);
const hook = (answer) => ({ reconnectOnError: ({ message }) => message.startsWith('READONLY') && answer });
/** The new primary's connections that have run a script. */
const scriptRunners = async () => (await next.client.client('LIST')).match(/cmd=eval/g)?.length ?? 0;

const WITH_HOOK = {
  'ioredis that reconnects': (url) => connect('ioredis', url, hook(true)),
  'ioredis that reconnects and resends': (url) => connect('ioredis', url, hook(2)),
  'iovalkey that reconnects': (url) => connect('iovalkey', url, { ...hook(1), keyPrefix: 'app:' }),
};
const WITHOUT = {
  ioredis: (url) => connect('ioredis', url, { keyPrefix: 'app:' }),
  iovalkey: (url) => connect('iovalkey', url),
  'node-redis': (url) => connect('node-redis', url),
  'node-redis 5': (url) => connect('node-redis 5', url),
  'a pool': (url) => openPool(url),
};

describe.each(Object.entries({ ...WITH_HOOK, ...WITHOUT }))('%s', (name, make) => {
  test('a rate limiter recovers, and only a hook moves the client', async () => {
    const client = await make(proxy.url);
    const limiter = open(1e6, 600, { redis: client, ...PATIENT });
    const events = record(limiter);
    await limiter.consume('a');
    await failOver();
    await takesWrites(limiter);
    expect([events, await next.client.dbsize()]).toEqual([['STORE_REFUSED', 'recovered'], 1]);
    expect(await client.info('replication')).toContain(name in WITH_HOOK ? 'role:master' : 'role:slave');
    await limiter.close();
    await until(async () => (await scriptRunners()) === 0);
  });

  test('permits recover, with those that are held', async () => {
    const limiter = track(
      new ConcurrencyLimiter(2, { redis: await make(proxy.url), leaseSeconds: 600, ...PATIENT }),
    );
    const permit = await limiter.acquire('a');
    await failOver();
    await until(async () => !(await limiter.acquire('b', { limit: 0 })).degraded, 10_000);
    await until(async () => (await limiter.acquire('a', { limit: 0 })).count === 1);
    expect(permit.signal.aborted).toBe(false);
  });
});

describe.each(['ioredis', 'node-redis'])('the copy of %s', (library) => {
  let [client, limiter] = [];
  beforeEach(async () => {
    client = await connect(library, proxy.url);
    await client.select(3);
    limiter = track(new WasmLimiter(1e6, 600, { redis: client, ...PATIENT }));
    await limiter.consume('a');
  });

  test('waits for the address to move, keeps the database, and closes with the client', async () => {
    await old.client.replicaof(next.host, next.port);
    const connections = async () => Number(await old.info('total_connections_received'));
    const before = await connections();
    await until(async () => (await limiter.consume('a')).degraded && (await connections()) >= before + 2);
    proxy.server = next;
    await takesWrites(limiter);
    expect(await next.info('db3')).toMatch('keys=1');
    await until(async () => (await old.otherClients()) <= 2);
    await close(client);
    await until(async () => (await scriptRunners()) === 0);
  });

  test('makes way once the client has reconnected', async () => {
    await failOver();
    await takesWrites(limiter);
    await old.kill();
    await until(async () => (await scriptRunners()) === 0);
    await takesWrites(limiter);
    await client.ping();
    expect(await scriptRunners()).toBe(0);
  });

  test('is replaced when it loses its connection, and after a second failover', async () => {
    await failOver();
    await takesWrites(limiter);
    await next.client.client('KILL', 'TYPE', 'normal');
    await sleep(50);
    await takesWrites(limiter);
    const third = await startRedis();
    await next.client.replicaof(third.host, third.port);
    proxy.server = third;
    await takesWrites(limiter);
    expect(await third.info('db3')).toMatch('keys=1');
  });
});

test('a copy keeps no process alive', async () => {
  const task = async (RateLimiter, url) => {
    const client = new (require('ioredis'))(url);
    const limiter = new RateLimiter(1e6, 600, { redis: client, timeoutMs: 20_000 });
    while (!(await limiter.consume('a')).degraded);
    while ((await limiter.consume('a')).degraded);
    client.stream.unref();
    return 'recovered';
  };
  const running = inProcess(task, proxy.url);
  await until(async () => (await old.client.dbsize()) === 1);
  await failOver();
  expect((await running).result).toBe('recovered');
});
