// `consumeAll`. batches.test.js compares its answers with the model's.

const RateLimiter = require('sliding-limiter');
const { inProcess } = require('../support/processes');
const { startRedis } = require('../support/redis');
const { inMemory, onRedis, open, PATIENT, strictRedis, useStore } = require('../support/stores');
const { startCluster } = require('../support/topologies');
const { admitted, atOnce, inTurn, verdicts } = require('../support/util');

const { consumeAll } = RateLimiter;
const counts = (entries) =>
  Promise.all(entries.map(async ({ limiter, id }) => (await limiter.peek(id)).count));

describe.each([
  ['memory', inMemory(RateLimiter)],
  ['one server', onRedis(async () => (await startRedis()).url)],
  ['a cluster', onRedis(async () => (await startCluster()).redis)],
])('on %s', (_, setUp) => {
  const make = useStore(setUp);
  const gateway = (options) => [
    { limiter: make(10, 60, { name: 'requests', ...options }), id: 'key' },
    { limiter: make(1000, 600, { name: 'budget', ...options }), id: 'org', cost: 400 },
  ];

  test('charges all, or none, and shows which entry denied', async () => {
    const entries = gateway();
    const groups = await inTurn(3, () => consumeAll(entries));
    expect(groups[1]).toMatchObject({
      allowed: true,
      retryAfterMs: 0,
      degraded: false,
      decisions: [{ count: 2 }, { count: 800 }],
    });
    expect(groups[2]).toMatchObject({
      allowed: false,
      decisions: [{ allowed: true, count: 2 }, { allowed: false }],
    });
    expect(groups[2].retryAfterMs).toBe(groups[2].decisions[1].retryAfterMs);
    expect(await entries[0].limiter.refund(groups[2].decisions[0])).toBe(0);
    expect(await counts(entries)).toEqual([2, 800]);
    expect(entries.map(({ limiter }) => limiter.stats())).toMatchObject([
      { allowed: 2, denied: 0 },
      { allowed: 2, denied: 1 },
    ]);
  });

  test('an exhausted id causes no false denial on another', async () => {
    const entries = gateway();
    await entries[1].limiter.consume('org', { cost: 1000 });
    const [groups, singles] = await Promise.all([
      atOnce(200, () => consumeAll(entries)),
      inTurn(10, () => entries[0].limiter.consume('key')),
    ]);
    expect([admitted(groups), admitted(singles)]).toEqual([0, 10]);
  });

  test('only an entry that denied starts its block', async () => {
    const entries = gateway({ blockInSeconds: 3600 });
    const blocked = [];
    for (const { limiter } of entries) limiter.on('blocked', ({ id }) => blocked.push(id));
    const groups = await inTurn(4, () => consumeAll(entries));
    expect([blocked, groups[2].retryAfterMs]).toEqual([['org'], 3_600_000]);
    expect(verdicts(await Promise.all(entries.map(({ limiter, id }) => limiter.peek(id))))).toEqual([
      true,
      false,
    ]);
  });

  test('each decision is refunded or settled on its own limiter', async () => {
    const entries = gateway();
    const { decisions } = await consumeAll(entries);
    await Promise.all([entries[0].limiter.refund(decisions[0]), entries[1].limiter.settle(decisions[1], 70)]);
    expect(await counts(entries)).toEqual([0, 70]);
  });

  test('takes 16 entries, with other prefixes and timeouts, or none', async () => {
    const entries = Array.from({ length: 16 }, (_, id) => ({
      limiter: make(1, 60, { prefix: `many${id % 2}:`, timeoutMs: 20_000 + (id % 3) }),
      id,
    }));
    expect(verdicts(await inTurn(2, () => consumeAll(entries)))).toEqual([true, false]);
    expect(await consumeAll([])).toEqual({ allowed: true, retryAfterMs: 0, degraded: false, decisions: [] });
  });

  test('close() lets a group under way finish', async () => {
    const entries = gateway();
    const [group] = await Promise.all([
      consumeAll(entries),
      ...entries.map(({ limiter }) => limiter.close()),
    ]);
    expect(group).toMatchObject({ allowed: true, degraded: false });
    await expect(consumeAll(entries)).rejects.toMatchObject({ code: 'CLOSED' });
  });

  test.each([
    [([first]) => first, 'entries must be an array'],
    [([first]) => Array.from({ length: 17 }, (_, id) => ({ ...first, id: id || first.id })), 'up to 16'],
    [([first, second]) => [first, second, first], 'entries[0] and entries[2] name the same limiter and id'],
    [([first]) => [first, null], 'entries[1] must be an object'],
    [([first]) => [first, { limiter: {}, id: 'a' }], 'entries[1].limiter must be a RateLimiter'],
    [([first, second]) => [first, { ...second, cost: -1 }], 'cost must be a whole number'],
    [([first, second]) => [first, { ...second, key: 'a' }], "unknown option 'key' in entries[1]"],
    [
      ([first]) => [first, { limiter: open(1, 1), id: 'a' }],
      'entries[1] is on another store or Redis target',
    ],
  ])('a bad group charges nothing, row %#', async (spoil, message) => {
    const entries = gateway();
    await expect(consumeAll(spoil(entries))).rejects.toThrow(message);
    expect(await counts(entries)).toEqual([0, 0]);
  });
});

test.each([
  ['one server', async () => (await startRedis()).url],
  ['a cluster', async () => (await startCluster()).redis],
])(
  'four processes that race overlapping groups on %s pass no limit and leave no stray charge',
  async (_, start) => {
    const options = strictRedis(await start());
    const race = async (Limiter, { options, worker }) => {
      const [limiter, barrier] = [new Limiter(300, 600, options), new Limiter(4, 600, options)];
      await barrier.consume('ready');
      while ((await barrier.peek('ready')).count < 4);
      const charged = [0, 0, 0, 0, 0];
      const loop = async (_, first) => {
        for (let turn = 0; turn < 25; turn++) {
          const ids = [0, 1, 2].map((step) => (first + turn + step) % charged.length);
          if (worker % 2) ids.reverse();
          const { allowed } = await Limiter.consumeAll(ids.map((id) => ({ limiter, id })));
          for (const id of ids) charged[id] += allowed;
        }
      };
      await Promise.all(Array.from({ length: 10 }, loop));
      return charged;
    };
    const runs = await atOnce(4, (worker) => inProcess(race, { options, worker }));
    const totals = [0, 1, 2, 3, 4].map((id) => runs.reduce((sum, { result }) => sum + result[id], 0));
    const limiter = open(300, 600, options);
    expect(await counts(totals.map((_, id) => ({ limiter, id })))).toEqual(totals);
    expect([Math.max(...totals) <= 300, Math.max(...totals) > 280]).toEqual([true, true]);
  },
);

describe('on one server', () => {
  let server;
  beforeEach(async () => {
    server = await startRedis();
  });
  const make = (options) =>
    [100, 2, 50].map((limit) => ({
      limiter: open(limit, 600, { redis: server.url, ...PATIENT, ...options }),
      id: 'a',
    }));

  test('a group is one command, allowed or not', async () => {
    const entries = make();
    await consumeAll(entries);
    await server.client.config('RESETSTAT');
    expect(verdicts(await inTurn(3, () => consumeAll(entries)))).toEqual([true, false, false]);
    expect([(await server.commandStats('evalsha')).calls, (await server.commandStats('eval')).calls]).toEqual(
      [3, 0],
    );
  });

  test('maxWaitMs bounds the first group too, which waits to learn where its keys lie', async () => {
    const entries = make({ maxWaitMs: 100, timeoutMs: 600_000 });
    await server.freeze();
    expect(await consumeAll(entries)).toMatchObject({ allowed: true, degraded: true });
    await server.kill();
  });

  test('limiters that share counts cannot both name one id, and the zset layout is refused', async () => {
    await expect(consumeAll([make()[0], make()[0]])).rejects.toThrow('the same limiter and id');
    await expect(consumeAll(make({ layout: 'zset' }))).rejects.toMatchObject({ code: 'UNSUPPORTED' });
  });

  test.each([
    ['memory', [true, true, false, false], [2, 2, 2]],
    ['allow', [true, true, true, true], [0, 0, 0]],
    ['deny', [false, false, false, false], [0, 0, 0]],
  ])("in an outage '%s' answers for the whole group", async (onStoreError, expected, left) => {
    const entries = make({ onStoreError });
    await server.kill();
    const groups = await atOnce(4, () => consumeAll(entries));
    expect([verdicts(groups), groups.every(({ degraded }) => degraded), await counts(entries)]).toEqual([
      expected,
      true,
      left,
    ]);
  });

  test.each([
    ['memory', [2, 2, 2]],
    ['deny', [0, 0, 0]],
    ['throw', [0, undefined, 0]],
  ])("under '%s', one foreign key leaves no stray charge on the others", async (onStoreError, left) => {
    const entries = make({ onStoreError });
    await server.client.sadd('sl:v1:2/600000:600000:a', 'member');
    const outcomes = await inTurn(4, () =>
      consumeAll(entries).then(
        ({ allowed }) => allowed,
        ({ code }) => code,
      ),
    );
    expect(outcomes.at(-1)).toBe(onStoreError === 'throw' ? 'WRONG_TYPE' : false);
    expect(
      await Promise.all(
        entries.map((entry) =>
          counts([entry]).then(
            ([count]) => count,
            () => {},
          ),
        ),
      ),
    ).toEqual(left);
  });
});
