// Endpoints that shard keys or restrict scripts, natively and through a client.

const slotOf = require('cluster-key-slot');
const RateLimiter = require('sliding-limiter');
const { RELEASED_ACL } = require('../support/acl');
const { connect } = require('../support/clients');
const { startGateway, startTwemproxy } = require('../support/gateways');
const { startRedis } = require('../support/redis');
const { open, strictRedis } = require('../support/stores');
const { admitted, atOnce, inTurn } = require('../support/util');

const IDS = 40;
/** A proxy may hang up on HELLO, INFO and CLIENT. */
const WAYS = {
  natively: (url) => url,
  'through ioredis': (url) =>
    connect('ioredis', url, { protocol: 2, enableReadyCheck: false, disableClientInfo: true }),
  'through node-redis': (url) => connect('node-redis', url, { RESP: 2, disableClientInfo: true }),
};

let servers;
beforeAll(async () => {
  servers = await atOnce(2, () => startRedis());
});
beforeEach(() => Promise.all(servers.flatMap(({ client }) => [client.flushall(), client.script('FLUSH')])));

const byFirstKey = ({ keys }) => servers[slotOf(keys[0] ?? '') % 2];
const CROSSSLOT = "ERR CROSSSLOT Keys in request don't hash to the same slot";

async function expectExact(redis) {
  const options = { ...strictRedis(redis), prefix: 'sl:', denyCacheMs: 0 };
  const [limiter, budget] = [open(5, 600, options), open(12, 600, options)];
  await limiter.ready();
  // Each round starts at another id, and so at another server.
  const rounds = await inTurn(12, (round) => atOnce(IDS, (index) => limiter.consume((round + index) % IDS)));
  expect(rounds.map(admitted)).toEqual(rounds.map((_, round) => (round < 5 ? IDS : 0)));

  const receipts = rounds[0].map((decision) => limiter.receipt(decision));
  const settleAll = (order) => Promise.all(order.map((receipt) => limiter.settle(receipt, 0)));
  expect(await settleAll(receipts)).toEqual(receipts.map(() => true));
  expect(await settleAll(receipts.toReversed())).toEqual(receipts.map(() => false));

  const groups = await inTurn(IDS, (id) =>
    RateLimiter.consumeAll([
      { limiter, id },
      { limiter: budget, id: 'all' },
    ]),
  );
  expect([admitted(groups), (await budget.peek('all')).count]).toEqual([12, 12]);
  expect(await atOnce(IDS, async (id) => (await limiter.peek(id)).count)).toEqual(
    groups.map((_, id) => (id < 12 ? 5 : 4)),
  );
}

describe.each(Object.keys(WAYS))('%s', (way) => {
  test.each([
    ['twemproxy', () => startTwemproxy(servers)],
    ['a proxy that routes by the first key', () => startGateway(byFirstKey)],
    [
      'a proxy that answers ERR CROSSSLOT',
      () =>
        startGateway((command) =>
          new Set(command.keys.map((key) => slotOf(key))).size > 1 ? CROSSSLOT : byFirstKey(command),
        ),
    ],
  ])('%s is exact over two servers', async (_, start) => {
    await expectExact(await WAYS[way](await start()));
    const logs = await Promise.all(servers.map(({ client }) => client.keys('sl:v1:5/600000:600000:*')));
    expect([logs.flat().length, logs.every(({ length }) => length > 0)]).toEqual([IDS, true]);
  });

  test('keys share commands once the endpoint has shown that it is one server', async () => {
    let mostKeys = 0;
    const url = await startGateway(({ keys }) => {
      mostKeys = Math.max(mostKeys, keys.length);
      return servers[0];
    });
    const limiter = open(5, 600, strictRedis(await WAYS[way](url)));
    await atOnce(20, (id) => limiter.consume(id));
    expect([mostKeys, await servers[0].client.dbsize()]).toEqual([20, 20]);
  });

  /** Charges `user` and a budget as a request would that has its own connection and limiters. */
  async function request(url, user) {
    const options = { ...strictRedis(await WAYS[way](url)), prefix: 'sl:' };
    const [limiter, budget] = [open(2, 600, options), open(30, 600, options)];
    const entries = [
      { limiter, id: user },
      { limiter: budget, id: 'all' },
    ];
    const outcome = await RateLimiter.consumeAll(entries);
    const counts = await Promise.all([limiter.peek('nobody'), limiter.peek(user), budget.peek('all')]);
    await Promise.all([limiter.close(), budget.close()]);
    return [outcome.allowed, ...counts.map(({ count }) => count)];
  }

  test('a connection for each request takes a few commands, and charges a group in one', async () => {
    const commands = [];
    const url = await startGateway(({ name, keys }) => {
      if (name.startsWith('EVAL')) commands.push(keys.filter((key) => !key.includes('!')).length);
      return servers[0];
    });
    expect(await request(url, 'a')).toEqual([true, 0, 1, 1]);
    commands.length = 0;
    expect(await inTurn(2, () => request(url, 'a'))).toEqual([
      [true, 0, 2, 2],
      [false, 0, 2, 2],
    ]);
    // The beacon's three steps, the group, and the peeks.
    expect(commands).toEqual([1, 1, 1, 2, 1, 1, 1, 1, 1, 1, 2, 1, 1, 1]);
    expect(await servers[0].client.dbsize()).toBe(2);
  });

  test('a connection for each request is exact behind twemproxy', async () => {
    const url = await startTwemproxy(servers);
    const outcomes = await inTurn(IDS, (index) => request(url, index % 20));
    const expected = (index) => [index < 30, 0, index >= 20 && index < 30 ? 2 : 1, Math.min(index + 1, 30)];
    expect(outcomes).toEqual(outcomes.map((_, index) => expected(index)));
    const keys = await Promise.all(servers.map(({ client }) => client.keys('*')));
    expect([keys.flat().length, keys.every(({ length }) => length > 1)]).toEqual([21, true]);
  });

  const refuseTime = ({ name, script, keys }) => {
    if (name.startsWith('EVAL') && keys.length === 0)
      return 'ERR Lua scripts without any input keys are not supported.';
    return /['"]time['"]/i.test(script) ? 'ERR This Redis command is not allowed from script' : servers[0];
  };
  const forbidTime = async () => {
    await servers[0].client.acl('SETUSER', ...RELEASED_ACL, '-time', '+pttl', '+persist');
    return servers[0].url.replace('//', '//limiter:password@');
  };

  test.each([
    ['a service', () => startGateway(refuseTime)],
    ['an ACL', forbidTime],
  ])("where %s forbids TIME, Redis's clock and expiries hold", async (_, start) => {
    const [{ client, url }] = servers;
    const redis = await WAYS[way](await start());
    await client.config('RESETSTAT');
    await expectExact(redis);
    expect((await servers[0].commandStats('time')).calls).toBe(0);
    const lives = await Promise.all((await client.keysBuffer('*')).map((key) => client.pttl(key)));
    expect(lives.filter((ms) => ms < 500_000 || ms > 3_700_000)).toEqual([]);

    jest.spyOn(Date, 'now').mockReturnValue(0);
    const [limiter, direct] = [redis, url].map((to) =>
      open(1, 600, { ...strictRedis(to), prefix: 'sl:', denyCacheMs: 0 }),
    );
    await limiter.consume('a');
    const { retryAfterMs } = await direct.consume('a');
    expect(Math.abs(retryAfterMs - 595_000)).toBeLessThanOrEqual(5000);

    const key = 'sl:v1:1/600000:600000:a';
    await client.pexpire(key, 50_000);
    await limiter.peek('a');
    expect(Math.abs((await client.pttl(key)) - 45_000)).toBeLessThan(5100);
    await client.set(`${key}lien`, 'text');
    await expect(limiter.consume('alien')).rejects.toMatchObject({ code: 'WRONG_TYPE' });
    expect(await client.pttl(`${key}lien`)).toBe(-1);
  });
});
