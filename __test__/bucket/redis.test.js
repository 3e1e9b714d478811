const { consumeAll } = require('sliding-limiter');
const { blocks } = require('../docs/pages');
const { inProcess } = require('../support/processes');
const { open, strictRedis, TestClock, useClockedRedis } = require('../support/stores');
const { startCluster } = require('../support/topologies');
const { atOnce, inTurn, seeded, until } = require('../support/util');
const FROZEN = require('../redis/formats/bucket-b1.json');

const KEY = 'sl:b1:api:1000:a';
const clock = new TestClock();
const redis = useClockedRedis(clock);

const bucket = (limit, burst, options, seconds = 1) =>
  open(limit, seconds, {
    ...strictRedis(redis.url),
    prefix: undefined,
    name: 'api',
    denyCacheMs: 0,
    algorithm: 'bucket',
    burst,
    ...options,
  });

// The fixture is frozen: every release must read it as this one does.
test.each(FROZEN)(
  'format b1: $about',
  async ({ key, value, limit, seconds, options, id, now, decision, after }) => {
    await redis.client.set(key, Buffer.from(value, 'hex'));
    clock.now = now;
    expect(
      await bucket(limit, undefined, { name: undefined, ...options }, seconds).consume(id),
    ).toMatchObject(decision);
    expect([await redis.client.keys('*'), (await redis.client.getBuffer(key)).toString('hex')]).toEqual([
      [key],
      after,
    ]);
  },
);

test("the docs' worked example is the first of those keys", () => {
  expect(blocks('docs/internals/storage.md', 'text')[1].replace(/ .*\n/g, '')).toBe(FROZEN[0].value);
});

test('it is one key of 42 bytes, which lasts until it is full or unblocked and at most 1.1 s more', async () => {
  const [limiter, random] = [bucket(7, 100), seeded(1)];
  await inTurn(600, async () => {
    clock.now += random.pick([0, 1, 20, 300, 900]);
    const call = { cost: 1 + random.below(5), limit: random.pick([7, 7, 7, 7, 3, 40]) };
    const decision = await limiter.consume('a', call);
    if (random.below(10) === 0) await limiter.refund(decision, call.cost - 1);
    if (random.below(50) === 0) await limiter.block('a', 3);
    const { retryAfterMs } = await limiter.peek('a', { ...call, cost: 100 });
    const [[, bytes], [, ttl], [, [seconds, micros]]] = await redis.client
      .multi()
      .strlen(KEY)
      .pttl(KEY)
      .time()
      .exec();
    if (retryAfterMs === 0) return;
    const spareMs = seconds * 1000 + micros / 1000 + ttl - (clock.now + retryAfterMs);
    expect([bytes, spareMs > 0, spareMs < 1200]).toEqual([42, true, true]);
  });
  expect(await redis.client.keys('*')).toEqual([KEY]);
});

test.each([
  [0, 5, 1],
  [1, 1e12, 366 * 86_400],
])(
  'a bucket of %d and %d in %d s, which is never full again, has a TTL too',
  async (limit, burst, seconds) => {
    await bucket(limit, burst, {}, seconds).consume('a', { cost: burst });
    expect(await redis.client.pttl(await redis.client.randomkey())).toBeGreaterThan(1000 * 365 * 86_400_000);
  },
);

test("keys go by Redis's own clock, and calls that charge nothing make none", async () => {
  const limiter = bucket(100, 5, { redis: redis.server.url });
  await Promise.all([
    limiter.ready(),
    limiter.peek('a'),
    limiter.consume('b', { cost: 6 }),
    limiter.reset('c'),
  ]);
  expect(await redis.client.dbsize()).toBe(0);
  await limiter.consume('a');
  await until(async () => (await redis.client.keys('*')).length === 0);
});

test("it gains nothing when Redis's clock steps back", async () => {
  const limiter = bucket(1, 2);
  clock.set(10);
  await limiter.consume('a');
  clock.set(5);
  expect(await limiter.consume('a')).toMatchObject({ allowed: true, count: 2, resetMs: 6000 });
  clock.set(10.5);
  expect(await limiter.consume('a')).toMatchObject({ allowed: false, retryAfterMs: 500 });
});

test.each([
  ['a list', (client) => client.rpush(KEY, 'x')],
  ['a hash', (client) => client.hset(KEY, 'x', 1)],
  ['a text', (client) => client.set(KEY, 'x')],
  ['a text of its size', (client) => client.set(KEY, 'x'.repeat(42))],
])('%s in its key is refused and left alone', async (_, put) => {
  await put(redis.client);
  const [limiter, before] = [bucket(1, 2), await redis.client.dumpBuffer(KEY)];
  for (const method of ['consume', 'peek', 'reset'])
    await expect(limiter[method]('a')).rejects.toMatchObject({ code: 'WRONG_TYPE' });
  await expect(consumeAll(['a', 'c'].map((id) => ({ limiter, id })))).rejects.toMatchObject({
    code: 'WRONG_TYPE',
  });
  expect([await redis.client.dumpBuffer(KEY), (await limiter.consume('b')).allowed]).toEqual([before, true]);
});

test('reset removes a damaged one', async () => {
  const limiter = bucket(1, 2);
  await limiter.consume('a');
  await redis.client.append(KEY, 'x');
  await expect(limiter.consume('a')).rejects.toThrow('reset(id) removes it');
  await limiter.reset('a');
  expect((await limiter.consume('a')).count).toBe(1);
});

test('the denial cache tells one rate from another', async () => {
  const limiter = bucket(1, 1, { denyCacheMs: 60_000 }, 600);
  await inTurn(2, () => limiter.consume('a'));
  expect((await limiter.consume('a', { limit: 600 })).retryAfterMs).toBe(1000);
});

test.each([
  ['one server', () => redis.server.url],
  ['a cluster', async () => (await startCluster()).redis],
])('four processes that race a group of a log and a bucket on %s pass neither', async (_, start) => {
  const options = strictRedis(await start());
  // On the first id the log is the tighter, on the second the bucket, and on the third a bucket that refills.
  const terms = [
    [200, { limit: 1, burst: 900 }],
    [900, { limit: 1, burst: 200 }],
    [9000, { limit: 100 * 86_399, burst: 50 }],
  ];
  const race = async (Limiter, { options, terms, worker }) => {
    const [log, barrier] = [new Limiter(1, 600, options), new Limiter(4, 600, options)];
    const bucket = new Limiter(1, 86_399, { ...options, algorithm: 'bucket' });
    await barrier.consume('ready');
    while ((await barrier.peek('ready')).count < 4);
    const [charged, start] = [terms.map(() => 0), Date.now()];
    const loop = async () => {
      for (let turn = 0; turn < 60; turn++) {
        const id = turn % terms.length;
        const entries = [
          { limiter: log, id, limit: terms[id][0] },
          { limiter: bucket, id, ...terms[id][1] },
        ];
        const { allowed } = await Limiter.consumeAll(worker % 2 ? entries.reverse() : entries);
        charged[id] += allowed;
      }
    };
    await Promise.all(Array.from({ length: 10 }, loop));
    return { charged, start, end: Date.now() };
  };
  const runs = (await atOnce(4, (worker) => inProcess(race, { options, terms, worker }))).map(
    ({ result }) => result,
  );
  const totals = terms.map((_, id) => runs.reduce((sum, { charged }) => sum + charged[id], 0));
  const spanMs = 1 + Math.max(...runs.map(({ end }) => end)) - Math.min(...runs.map(({ start }) => start));
  expect(totals.slice(0, 2)).toEqual([200, 200]);
  expect(totals[2]).toBeGreaterThanOrEqual(50);
  expect(totals[2]).toBeLessThanOrEqual(50 + spanMs / 10);
  const counts = (limiter, ids) => Promise.all(ids.map(async (id) => (await limiter.peek(id)).count));
  expect(await counts(open(1, 600, options), [0, 1, 2])).toEqual(totals);
  expect(await counts(open(1, 86_399, { ...options, algorithm: 'bucket' }), [0, 1])).toEqual([200, 200]);
});
