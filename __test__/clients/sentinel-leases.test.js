// node-redis under Sentinels lends its one connection to the primary.

const { ConcurrencyLimiter } = require('sliding-limiter');
const { connectSentinels } = require('../support/clients');
const { open, strictRedis, track } = require('../support/stores');
const { startSentinels } = require('../support/topologies');
const { admitted, atOnce, until } = require('../support/util');

let group;
beforeAll(async () => {
  group = await startSentinels();
});

/** Runs `task` while calls keep the connection busy without a pause. */
async function underTraffic(limiter, task) {
  let isBusy = true;
  const load = atOnce(200, async (id) => {
    while (isBusy) await limiter.consume(`busy${id}`);
  });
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
      const options = strictRedis(await connectSentinels(library, group, settings));
      const [limiter, permits] = [open(1e9, 600, options), track(new ConcurrencyLimiter(1, options))];
      await limiter.ready();
      let settled = 0;
      const burst = atOnce(100, () => limiter.consume('a').finally(() => settled++));
      const acquiring = atOnce(100, (id) => permits.acquire(id).finally(() => settled++));
      await underTraffic(limiter, () => until(() => settled === 200, 10_000));
      expect((await burst).map(({ count }) => count)).toEqual(await atOnce(100, (index) => index + 1));
      expect(admitted(await acquiring)).toBe(100);
    },
  );

  test("a busy limiter makes way for the app's own lease", async () => {
    const client = await connectSentinels(library, group);
    const limiter = open(1e9, 600, strictRedis(client));
    await underTraffic(limiter, async () => {
      await until(() => limiter.stats().allowed > 1000);
      expect(await client.use((lease) => lease.ping())).toBe('PONG');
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
