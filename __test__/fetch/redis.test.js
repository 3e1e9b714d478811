const { Notes } = require('../../dist/fetch/notes');
const { readSettings } = require('../../dist/fetch/settings');
const fixture = require('../redis/formats/notes-f1.json');
const { connect } = require('../support/clients');
const { inProcess, start } = require('../support/processes');
const { startClockProxy, startProxy } = require('../support/proxy');
const { startRedis, stoppedRedis } = require('../support/redis');
const { strictRedis, TestClock } = require('../support/stores');
const { startCluster } = require('../support/topologies');
const { atOnce, seeded, until } = require('../support/util');
const vendors = require('../support/vendors');
const { fakeFetch, open, URL } = require('./support');

let server;
beforeAll(async () => {
  server = await startRedis();
});

const isHeldUp = (fetch) =>
  fetch(URL, { signal: AbortSignal.timeout(300) }).then(
    () => false,
    ({ name }) => name === 'TimeoutError',
  );
const refusing = () => fakeFetch(() => ({ status: 429, headers: { 'retry-after': 600 } }));

async function withSmallestAcl() {
  const grants =
    '+eval +evalsha +time +mget +set +append +lindex +lrange +lset +ltrim +rpush +pexpireat +del';
  await server.client.acl('SETUSER', 'limiter', 'on', '>password', '~t*', ...grants.split(' '));
  return { url: server.url, username: 'limiter', password: 'password' };
}

test.each([
  ['one server', () => server.url],
  ['a cluster', async () => (await startCluster()).redis],
  ['ioredis', () => connect('ioredis', server.url)],
  ['node-redis', () => connect('node-redis', server.url)],
  ['the smallest ACL', withSmallestAcl],
])('with %s, what one learns all obey', async (_, redisOf) => {
  const limits = [1, 60].map((windowInSeconds) => ({ limit: 100, windowInSeconds }));
  const options = { ...strictRedis(await redisOf()), limits };
  const first = open({ ...options, fetch: refusing() });
  await first(URL);
  await first.close();
  const [second, unrelated] = [undefined, 'other'].map((name) =>
    open({ ...options, name, fetch: fakeFetch() }),
  );
  expect([await isHeldUp(second), (await unrelated(URL)).status]).toEqual([true, 200]);
});

test.each([
  ['github', { limit: 20, windowMs: 1000 }],
  ['openai', { limit: 20, tokenLimit: 1e6, windowMs: 1000 }],
  ['middleware', { limit: 20, windowMs: 1000 }],
])(
  'four processes that are told nothing stay within the limit of %s, and exit by themselves',
  async (kind, size) => {
    const { url, calls } = await vendors.serveVendor(await vendors[kind](size), { jitterMs: 40 });
    const work = async (_, { url, options }) => {
      const fetch = require('sliding-limiter/fetch').limitedFetch(options);
      return Promise.all(Array.from({ length: 25 }, async () => (await fetch(url)).text()));
    };
    const options = strictRedis(server.url);
    await atOnce(4, () => inProcess(work, { url, options }));
    expect(calls).toHaveLength(100);
    expect(calls.filter(({ status }) => status !== 200).length).toBeLessThanOrEqual(3);
  },
);

test('limits keep their counts when their list changes', async () => {
  const options = { ...strictRedis(server.url), fetch: fakeFetch() };
  const daily = { limit: 1, windowInSeconds: 86_400 };
  await open({ ...options, limits: [daily] })(URL);
  expect(
    await isHeldUp(open({ ...options, limits: [{ ...daily, cost: 1 }, { ...daily, cost: 0 }, daily] })),
  ).toBe(true);
});

test('a call that was slow to connect counts from its answer', async () => {
  let answer;
  const vendor = fakeFetch((index) => (index === 0 ? { afterMs: 600 } : {}));
  const fetch = open({
    ...strictRedis(server.url),
    fetch: vendor,
    limits: [{ limit: 1, windowInSeconds: 1 }],
  });
  await fetch(URL).then(() => (answer = Date.now()));
  await fetch(URL);
  expect(vendor.times()[1] - answer).toBeGreaterThanOrEqual(1000);
});

test("a killed process's calls in flight stop counting", async () => {
  const options = strictRedis(server.url);
  const headers = { 'x-ratelimit-limit': 1, 'x-ratelimit-remaining': 1, 'x-ratelimit-reset': 3000 };
  const fetch = open({ ...options, fetch: fakeFetch(() => ({ headers })) });
  await fetch(URL);
  const hang = (settings, url) => {
    const never = () => new Promise(() => setInterval(() => console.log('in flight'), 10));
    require('sliding-limiter/fetch').limitedFetch({ ...settings, fetch: never })(url);
  };
  const other = start(process.execPath, ['-e', `(${hang})(${JSON.stringify(options)}, '${URL}')`]);
  await other.says(/in flight/);
  await expect(fetch(URL, { signal: AbortSignal.timeout(3500) })).rejects.toMatchObject({
    name: 'TimeoutError',
  });
  await other.kill();
  expect((await fetch(URL)).status).toBe(200);
});

describe('in an outage', () => {
  test('calls wait it out by default, with one warning, and what was learned meanwhile is shared', async () => {
    const link = await startProxy(server);
    const { prefix } = strictRedis();
    const vendor = fakeFetch((index) => {
      if (index === 0) link.cut();
      return index === 0 ? { status: 429, headers: { 'retry-after': 600 } } : {};
    });
    const fetch = open({
      redis: link.url,
      prefix,
      fetch: vendor,
      limits: [{ limit: 9, windowInSeconds: 1 }],
      concurrency: 5,
    });
    await fetch(URL);
    const calls = [URL, 'http://other.invalid'].map((url) => fetch(url).catch(() => {}));
    await until(() => fetch.stats().storeErrors > 3);
    expect([vendor.sent.length, warnings().map(({ code }) => code)]).toEqual([1, ['DEGRADED']]);
    link.mend();
    expect((await calls[1]).status).toBe(200);
    await until(async () =>
      (await server.client.get(`${prefix}f1:fetch:http://vendor.invalid`))?.includes('pause'),
    );
  });

  test("under 'memory' it paces this process alone", async () => {
    const fetch = open({ redis: (await stoppedRedis()).url, onStoreError: 'memory', fetch: refusing() });
    expect([(await fetch(URL)).status, await isHeldUp(fetch)]).toEqual([429, true]);
  });

  test('that is the default where no Redis is configured', () => {
    jest.replaceProperty(process.env, 'REDIS_URL', '');
    const policyFor = (options) => readSettings(options).policy.onStoreError;
    expect([policyFor({}), policyFor({ redis: server.url })]).toEqual(['memory', 'deny']);
  });

  test("'allow' sends, and 'throw' rejects", async () => {
    const { url: redis } = await stoppedRedis();
    const [allowing, throwing] = ['allow', 'throw'].map((onStoreError) =>
      open({ redis, onStoreError, fetch: refusing() }),
    );
    expect([(await allowing(URL)).status, (await allowing(URL)).status]).toEqual([429, 429]);
    await expect(throwing(URL)).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
  });
});

describe('the stored notes', () => {
  test.each(fixture.cases)('format f1: $title', async ({ lines, isHeld }) => {
    const clock = Object.assign(new TestClock(), { now: fixture.now });
    await server.client.set(fixture.key, lines.join('\n'));
    const redis = (await startClockProxy(server, clock)).url;
    const fetch = open({ ...strictRedis(redis), prefix: undefined, name: 'it', fetch: fakeFetch() });
    expect(isHeld ? await isHeldUp(fetch) : (await fetch(URL)).ok).toBe(true);
  });

  test.each([
    ['set', 'text'],
    ['rpush', 'item'],
  ])("another program's value from %s is left alone", async (command, value) => {
    const options = strictRedis(server.url);
    const key = `${options.prefix}f1:fetch:http://vendor.invalid`;
    await server.client[command](key, value);
    const before = await server.client.dumpBuffer(key);
    await expect(open({ ...options, fetch: fakeFetch() })(URL)).rejects.toMatchObject({
      code: 'WRONG_TYPE',
    });
    expect(await server.client.dumpBuffer(key)).toEqual(before);
  });

  test.each([1, 2, 3])('are merged in Redis as in memory, and expire, with seed %i', async (seed) => {
    const { codecOf } = require('../../dist/protocol/codec');
    const { source } = codecOf(require('../../dist/platform/node').node).script('notes', 0);
    const script = source.replace("call('TIME')", '{ table.remove(ARGV), table.remove(ARGV) }');
    const [random, model, key] = [seeded(seed), new Notes(), `notes:${seed}`];
    const listed = (notes, now) => [
      notes.served,
      notes
        .startingWith('', now)
        .map(({ name, value }) => [name, value])
        .sort(),
    ];
    for (let [step, now] = [0, new TestClock().now]; step < 300; step++, now += random.below(20)) {
      const news = Object.assign(new Notes(), {
        served: { calls: random.below(2), weight: random.below(1e6) },
      });
      const [name, until, rank] = [
        random.pick(['a', 'b:é', 'c']),
        random.pick([0, now + 50, now + 500]),
        random.below(9) - 4.5,
      ];
      news.write(
        { name, until, rank, sentAt: now - random.below(60), seenAt: now, value: { step, text: 'a b' } },
        now,
      );
      const time = [(now % 1000) * 1000, Math.floor(now / 1000)];
      const [, , text] = await server.client.eval(script, 1, key, ...news.toWords(), ...time);
      expect(listed(Notes.parse(text), now)).toEqual(listed(model.merge(news, now), now));
    }
    expect(await server.client.pttl(key)).toBeGreaterThan(0);
  });
});
