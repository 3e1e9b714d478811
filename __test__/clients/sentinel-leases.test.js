// node-redis under Sentinels lends its one connection to the primary.

const { ConcurrencyLimiter } = require('sliding-limiter');
const { connectSentinels } = require('../support/clients');
const { startDistantProxy } = require('../support/proxy');
const { open, strictRedis, track } = require('../support/stores');
const { startSentinels } = require('../support/topologies');
const { admitted, atOnce, sleep, until } = require('../support/util');

/** The primary is far enough away that steady calls overlap. */
let [group, distant] = [];
beforeAll(async () => {
  group = await startSentinels();
  const { host, port } = group.primary;
  const { url } = await startDistantProxy(group.primary, 40);
  distant = { nodeAddressMap: { [`${host}:${port}`]: { host, port: Number(new URL(url).port) } } };
});

/** Runs `task` while calls keep the connection busy without a pause. */
async function underTraffic(limiter, task) {
  let isBusy = true;
  const calls = [];
  const load = (async () => {
    for (; isBusy; await sleep(2)) calls.push(limiter.consume('busy'));
    await Promise.all(calls);
  })();
  try {
    return await task();
  } finally {
    isBusy = false;
    await load;
  }
}

describe.each(['node-redis 5', 'node-redis'])('%s', (library) => {
  test.each([{}, { reserveClient: true }, { masterPoolSize: 3 }])(
    'with %j, a burst runs in order, and none of it waits for the traffic to end',
    async (settings) => {
      const options = strictRedis(await connectSentinels(library, group, { ...distant, ...settings }));
      const [limiter, permits] = [open(1e9, 600, options), track(new ConcurrencyLimiter(1, options))];
      await limiter.ready();
      let settled = 0;
      const burst = atOnce(100, () => limiter.consume('a').finally(() => settled++));
      const acquiring = atOnce(10, (id) => permits.acquire(id).finally(() => settled++));
      await underTraffic(limiter, () => until(() => settled === 110, 10_000));
      expect((await burst).map(({ count }) => count)).toEqual(await atOnce(100, (index) => index + 1));
      expect(admitted(await acquiring)).toBe(10);
    },
  );

  test("a busy limiter makes way for the app's own lease", async () => {
    const client = await connectSentinels(library, group, distant);
    const limiter = open(1e9, 600, strictRedis(client));
    await underTraffic(limiter, async () => {
      await until(() => limiter.stats().allowed > 50);
      let answer;
      client.use(async (lease) => {
        answer = await lease.ping();
      });
      expect(await until(() => answer, 10_000)).toBe('PONG');
    });
  });

  test('a lease works as a client, until it is released', async () => {
    const lease = await (await connectSentinels(library, group)).acquire();
    const options = strictRedis(lease);
    const limiter = open(2, 600, options);
    expect(admitted(await atOnce(30, (index) => limiter.consume(index % 5)))).toBe(10);
    const permit = await track(new ConcurrencyLimiter(1, options)).acquire('a');
    expect([permit.allowed, await permit.release(), await lease.ping()]).toEqual([true, undefined, 'PONG']);
    await lease.release();
    await expect(limiter.consume('b')).rejects.toThrow('released');
  });
});
