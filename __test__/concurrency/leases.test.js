const { inProcess, start } = require('../support/processes');
const { startProxy } = require('../support/proxy');
const { startRedis } = require('../support/redis');
const { strictRedis } = require('../support/stores');
const { startCluster } = require('../support/topologies');
const { atOnce, sleep } = require('../support/util');
const { countOf, loss, open } = require('./support');

let server;
beforeAll(async () => {
  server = await startRedis();
});

const commands = async () => (await server.commandStats('evalsha')).calls;

async function startHolder(options) {
  const holder = start(process.execPath, [
    '-e',
    `new (require('sliding-limiter').ConcurrencyLimiter)(1, ${JSON.stringify(options)}).wait('a').then(({ signal }) => {
      signal.onabort = () => console.log(signal.reason.message);
      console.log('holding');
      process.stdin.resume();
    })`,
  ]);
  await holder.says(/holding/);
  return holder;
}

test.each([
  ['one server', () => server.url],
  ['a cluster', async () => (await startCluster()).redis],
])('four processes never pass the limit on %s', async (_, target) => {
  const options = strictRedis(await target());
  const work = async ({ ConcurrencyLimiter }, { options, witnessUrl }) => {
    const [limiter, witness] = [new ConcurrencyLimiter(3, options), new (require('ioredis'))(witnessUrl)];
    const seen = await Promise.all(
      Array.from({ length: 60 }, async (_, index) => {
        const id = `${options.prefix}${index % 3}`;
        const permit = await limiter.wait(id);
        const running = await witness.incr(id);
        await new Promise((resolve) => setTimeout(resolve, 10));
        await witness.decr(id);
        await permit.release();
        return running;
      }),
    );
    witness.disconnect();
    return Math.max(...seen);
  };
  const runs = await atOnce(4, () => inProcess(work, { options, witnessUrl: server.url }));
  expect(Math.max(...runs.map(({ result }) => result))).toBe(3);
});

test("a killed holder's permit is free within the lease", async () => {
  const options = { ...strictRedis(server.url), leaseSeconds: 1.5 };
  const limiter = open(1, options);
  // Another permit keeps the key alive, so that only the lease can free the first.
  const holder = await startHolder(options);
  await open(1, { ...options, leaseSeconds: 60 }).acquire('a', { limit: 2 });
  expect(await countOf(limiter, 'a')).toBe(2);
  await holder.kill();
  await sleep(1550);
  expect(await countOf(limiter, 'a')).toBe(1);
});

test.each(['memory', 'throw'])('a frozen holder learns of its loss under %s', async (onStoreError) => {
  const options = { ...strictRedis(server.url), leaseSeconds: 1, onStoreError };
  const holder = await startHolder(options);
  holder.child.kill('SIGSTOP');
  const limiter = open(1, { ...options, leaseSeconds: 60 });
  await limiter.wait('a');
  holder.child.kill('SIGCONT');
  await holder.says(/could not be renewed/);
  expect(await countOf(limiter, 'a')).toBe(1);
});

test('a live holder keeps its permits through several leases, at one command a renewal', async () => {
  const limiter = open(200, { ...strictRedis(server.url), leaseSeconds: 1.2 });
  await atOnce(200, () => limiter.acquire('a'));
  const [before, since] = [await commands(), performance.now()];
  await sleep(3700);
  expect((await commands()) - before).toBeLessThanOrEqual(2 + (performance.now() - since) / 400);
  expect([await countOf(limiter, 'a'), limiter.stats().lost]).toEqual([200, 0]);
});

test('a holder learns that its key is gone', async () => {
  const permit = await open(1, { ...strictRedis(server.url), leaseSeconds: 2 }).acquire('a');
  await server.client.flushall();
  expect(await loss(permit)).toMatch('Redis no longer has it');
  expect(await server.client.dbsize()).toBe(0);
});

test("waiters find another process's release with few commands", async () => {
  const options = strictRedis(server.url);
  // Another address, so that the two share nothing in this process.
  const permit = await open(1, { ...options, redis: (await startProxy(server)).url }).acquire('a');
  const limiter = open(1, options);
  const [before, since] = [await commands(), performance.now()];
  const waiting = atOnce(100, async () => (await limiter.wait('a')).release());
  await sleep(700);
  expect((await commands()) - before).toBeLessThanOrEqual(30 + (performance.now() - since) / 250);
  expect(limiter.stats().waiting).toBe(100);
  await permit.release();
  await waiting;
});

test('it works where scripts may not ask for the time', async () => {
  await server.client.acl('SETUSER', 'timeless', 'on', '>secret', '~*', '+@all', '-time');
  const limiter = open(1, strictRedis({ url: server.url, username: 'timeless', password: 'secret' }));
  const permit = await limiter.acquire('a');
  expect([permit.allowed, (await limiter.acquire('a')).allowed]).toEqual([true, false]);
  await permit.release();
  expect(await countOf(limiter, 'a')).toBe(0);
});
