// The stores that the shared suites run on.

const RateLimiter = require('sliding-limiter');
const WasmLimiter = require('sliding-limiter/wasm');
const { stopLater } = require('./cleanup');
const { connect, connectCluster, LIBRARIES } = require('./clients');
const { startClockProxy, startProxy } = require('./proxy');
const { startRedis } = require('./redis');
const { startCluster } = require('./topologies');

/** Long enough that a busy machine causes no outage where a test wants none. */
const PATIENT = { timeoutMs: 20_000 };
let prefixes = 0;

/** A limiter that is closed after the test. */
function open(...args) {
  return track(new RateLimiter(...args));
}

function track(limiter) {
  stopLater(() => limiter.close());
  return limiter;
}

/** The limiter's events from now on: each outage's error code, and 'recovered'. */
function record(limiter) {
  const events = [];
  limiter.on('degraded', ({ code }) => events.push(code)).on('recovered', () => events.push('recovered'));
  return events;
}

/** Options for keys that no other test uses, and errors instead of degraded answers. */
function strictRedis(redis) {
  return { redis, prefix: `t${++prefixes}:`, onStoreError: 'throw', ...PATIENT };
}

/**
 * For a describe block. `setUp` resolves to the class and a function that gives each test's
 * options; the result makes limiters with them, from the constructor's arguments.
 */
function useStore(setUp) {
  let [Limiter, optionsForTest, base] = [];
  beforeAll(async () => {
    [Limiter, optionsForTest] = await setUp();
  });
  beforeEach(() => {
    base = optionsForTest();
  });
  const make = (...args) => {
    const at = Array.isArray(args[0]) ? 1 : 2;
    return track(new Limiter(...args.slice(0, at), { ...base, ...args[at] }));
  };
  make.quota = (limit, period, options) => track(new Limiter.Quota(limit, period, { ...base, ...options }));
  return make;
}

const inMemory = (Limiter, clock) => () => [
  Limiter,
  () => ({ store: 'memory', clock: clock && (() => clock.now) }),
];
const onRedis =
  (start, Limiter = RateLimiter) =>
  async () => {
    const redis = await start();
    return [Limiter, () => strictRedis(redis)];
  };

/** A time that tests set, in seconds from a start that is ahead of Redis's own clock. */
class TestClock {
  constructor() {
    this.origin = (Math.floor(Date.now() / 86_400_000) + 2) * 86_400_000;
    this.now = this.origin;
  }

  set(seconds) {
    this.now = this.origin + Math.round(seconds * 1000);
  }
}

/** For a file: a Redis that each test finds empty, and the `url` at which its time is the clock's. */
function useClockedRedis(clock) {
  const redis = {};
  beforeAll(async () => {
    redis.server = await startRedis();
    redis.client = redis.server.client;
    redis.url = (await startClockProxy(redis.server, clock)).url;
  });
  beforeEach(async () => {
    clock.set(0);
    await redis.client.flushall();
  });
  return redis;
}

/** Declares `suite(make, clock)` for memory, wasm and Redis, each at a time that it sets. */
function onEveryClock(suite) {
  describe.each(['memory', 'wasm', 'Redis', 'Redis, with lists alone'])('%s', (store) => {
    const clock = new TestClock();
    const make = useStore(async () => {
      if (!store.startsWith('Redis')) return inMemory(store === 'wasm' ? WasmLimiter : RateLimiter, clock)();
      const { url } = await startClockProxy(await startRedis(), clock, { asCluster: store !== 'Redis' });
      // The denial cache runs on real time.
      return [RateLimiter, () => ({ ...strictRedis(url), denyCacheMs: 0 })];
    });
    beforeEach(() => clock.set(0));
    suite(make, clock, store);
  });
}

/** ioredis writes commands in lower case, and the clock's proxy knows only capitals. */
async function startClockProxyForClients(server, clock) {
  const port = Number(new URL((await startClockProxy(server, clock)).url).port);
  const { url } = await startProxy({ port }, { rewrite: ([name, ...rest]) => [name.toUpperCase(), ...rest] });
  return url;
}

/** As `onEveryClock`, through each library's client to one server and to a cluster. */
function onClientClocks(suite) {
  let [server, cluster] = [];
  beforeAll(async () => {
    [server, cluster] = await Promise.all([startRedis(), startCluster()]);
  });
  describe.each(LIBRARIES.flatMap((library) => [library, `${library} on a cluster`]))('%s', (store) => {
    const [library] = store.split(' ');
    const clock = new TestClock();
    const make = useStore(async () => {
      const through = (node) => startClockProxyForClients(node, clock);
      const client =
        store === library
          ? await connect(library, await through(server))
          : await connectCluster(library, cluster, { through });
      return [RateLimiter, () => ({ ...strictRedis(client), denyCacheMs: 0 })];
    });
    beforeEach(() => clock.set(0));
    suite(make, clock, store);
  });
}

module.exports = {
  inMemory,
  onClientClocks,
  onEveryClock,
  onRedis,
  open,
  PATIENT,
  record,
  strictRedis,
  TestClock,
  track,
  useClockedRedis,
  useStore,
};
