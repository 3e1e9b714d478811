// Each limiter, set up as its own docs advise. `open({ url, cluster, limit, seconds })` resolves to
// `call(id)` and `allowed(result)`. A rejection that is no Error is a result too.

const { once } = require('node:events');

async function ioredis({ url, cluster }, enableAutoPipelining) {
  const Redis = require('ioredis');
  const options = { enableAutoPipelining, enableOfflineQueue: false };
  const client = cluster ? new Redis.Cluster([url], { enableAutoPipelining }) : new Redis(url, options);
  await once(client, 'ready');
  return client;
}

function ours({ url, cluster, limit, seconds, windows, method = 'consume' }) {
  const RateLimiter = require('..');
  const options = { redis: cluster ? { cluster: [url] } : url };
  const limiter = windows ? new RateLimiter(windows, options) : new RateLimiter(limit, seconds, options);
  return { call: (id) => limiter[method](id), allowed: (decision) => decision.allowed, limiter };
}

async function flexible(settings, pipelining, more) {
  const { RateLimiterRedis } = require('rate-limiter-flexible');
  const storeClient = await ioredis(settings, pipelining);
  const limiter = new RateLimiterRedis({
    storeClient,
    points: settings.limit,
    duration: settings.seconds,
    ...more,
  });
  return { call: (id) => limiter.consume(id), allowed: (result) => result.consumedPoints <= settings.limit };
}

async function rateLimitRedis({ limit, seconds }, sendCommand) {
  const store = new (require('rate-limit-redis').RedisStore)({ sendCommand });
  await store.init({ windowMs: seconds * 1000 });
  return { call: (id) => store.increment(id), allowed: (result) => result.totalHits <= limit };
}

async function rateLimitRedisOnIoredis(settings, pipelining) {
  const client = await ioredis(settings, pipelining);
  return rateLimitRedis(settings, (...command) => client.call(...command));
}

async function rateLimitRedisOnNodeRedis(settings) {
  const client = await require('redis').createClient({ url: settings.url }).connect();
  return rateLimitRedis(settings, (...command) => client.sendCommand(command));
}

async function asyncRateLimiter(settings, pipelining) {
  const db = await ioredis(settings, pipelining);
  const limiter = new (require('async-ratelimiter'))({
    db,
    max: settings.limit,
    duration: settings.seconds * 1000,
  });
  return { call: (id) => limiter.get({ id }), allowed: (result) => result.remaining > 0 };
}

/** The usual hand-made sliding log. Hits of one millisecond merge, so it over-admits. */
async function sortedSet(settings) {
  const client = await ioredis(settings, false);
  const call = (id) => {
    const [key, time] = [`rate_limit:${id}`, Date.now()];
    const expired = time - settings.seconds * 1000;
    return client
      .multi()
      .zremrangebyscore(key, 0, expired)
      .zadd(key, time, time)
      .zcard(key)
      .expire(key, settings.seconds + 1)
      .exec();
  };
  return { call, allowed: (replies) => replies[2][1] <= settings.limit };
}

const PEERS = {
  'rate-limiter-flexible': (settings) => flexible(settings, false),
  'rate-limiter-flexible, auto-pipelined': (settings) => flexible(settings, true),
  'rate-limit-redis': (settings) => rateLimitRedisOnIoredis(settings, false),
  'rate-limit-redis, auto-pipelined': (settings) => rateLimitRedisOnIoredis(settings, true),
  'rate-limit-redis, node-redis': rateLimitRedisOnNodeRedis,
  'async-ratelimiter': (settings) => asyncRateLimiter(settings, false),
  'async-ratelimiter, auto-pipelined': (settings) => asyncRateLimiter(settings, true),
};

const CONTENDERS = {
  'sliding-limiter': ours,
  ...PEERS,
  'sorted-set MULTI': sortedSet,
  'rate-limiter-flexible, in-memory block': (settings) =>
    flexible(settings, false, { inMemoryBlockOnConsumed: settings.limit }),
};

module.exports = { CONTENDERS, ioredis, PEERS };
