// Each limiter, set up as its own docs advise. `open({ url, cluster, limit, seconds })` resolves to
// `call(id, index)` and `allowed(result)`. A rejection that is no Error is a result too. Ours also give
// their `limiter`, and `countOf(result)`. One on a client gives it as `connection`.

const { once } = require('node:events');
const { idsOf } = require('./ids');

/** Not a limiter: the least that one command a decision can cost. It needs Redis 8.8. */
const FLOOR = 'INCREX alone (floor)';
const NO_LIMITER = 'no limiter';
const PREFETCHING = 'sliding-limiter, prefetching';
const QUOTA = 'sliding-limiter, a quota';
const PLAN = 'sliding-limiter, a log and a quota';
const GROUP = 'sliding-limiter, a group of three';
const AT_ONCE = 'sliding-limiter, three calls at once';
const IN_TURN = 'sliding-limiter, three calls in turn';

async function ioredis({ url, cluster }, enableAutoPipelining) {
  const Redis = require('ioredis');
  const options = { enableAutoPipelining, enableOfflineQueue: false };
  const client = cluster ? new Redis.Cluster([url], { enableAutoPipelining }) : new Redis(url, options);
  await once(client, 'ready');
  return client;
}

async function nodeRedis({ url, cluster }) {
  const { createClient, createCluster } = require('redis');
  const client = cluster ? createCluster({ rootNodes: [{ url }] }) : createClient({ url });
  await client.connect();
  return client;
}

const CLIENTS = {
  ioredis: (settings) => ioredis(settings, false),
  'ioredis auto-pipelined': (settings) => ioredis(settings, true),
  'node-redis': nodeRedis,
};
const isIoredis = (client) => 'defineCommand' in client;

function ours(settings, client, more) {
  const { url, cluster, limit, seconds, windows, denyCacheMs, timeoutMs, algorithm, burst } = settings;
  const RateLimiter = require('..');
  const options = {
    redis: client ?? (cluster ? { cluster: [url] } : url),
    denyCacheMs,
    timeoutMs,
    algorithm,
    burst,
    ...more,
  };
  const limiter = windows ? new RateLimiter(windows, options) : new RateLimiter(limit, seconds, options);
  return {
    call: (id) => limiter.consume(id),
    allowed: (decision) => decision.allowed,
    countOf: (decision) => decision.windows.at(-1).count,
    limiter,
  };
}

/** Monthly plans in 50 zones, each id with an anchor of its own and every tenth with an override. */
async function quota({ url, limit, idCount }) {
  const limiter = new (require('..').Quota)(limit, 'month', {
    redis: url,
    name: 'calls',
    alertAt: [0.8, 1],
    overrides: true,
  }).on('alert', () => {});
  const [ids, zones] = [idsOf(idCount), Intl.supportedValuesOf('timeZone').filter((_, at) => at % 8 === 0)];
  // The anchors lie in the last 20 days, so that no period ends in a trial.
  const planAt = (at) => ({
    limit,
    timeZone: zones[at % 50],
    anchor: Date.now() - 1000 - (1728e6 * at) / idCount,
  });
  const plans = ids.map((_, at) => planAt(at));
  await Promise.all(ids.filter((_, at) => at % 10 === 0).map((id) => limiter.override(id, 2 * limit)));
  return {
    call: (id, index) => limiter.consume(id, plans[index]),
    allowed: ({ allowed }) => allowed,
    limiter,
    plans,
  };
}

/** A burst limit and a quota on each call, as a SaaS has them. */
async function plan(settings) {
  const RateLimiter = require('..');
  const [burst, { limiter, plans }] = [ours(settings).limiter, await quota(settings)];
  return {
    call: (id, index) =>
      RateLimiter.consumeAll([
        { limiter: burst, id },
        { limiter, id, ...plans[index] },
      ]),
    allowed: ({ allowed }) => allowed,
    limiter,
  };
}

/** Three limits on each call. `decide(entries)` resolves to their decisions. */
function threeLimits(settings, decide) {
  const limiters = ['requests', 'tokens', 'budget'].map(
    (name) => ours(settings, undefined, { name }).limiter,
  );
  return {
    call: (id) => decide(limiters.map((limiter) => ({ limiter, id }))),
    allowed: (decisions) => decisions.every(({ allowed }) => allowed),
    countOf: (decisions) => decisions.at(-1).count,
    limiter: limiters.at(-1),
  };
}

function group(settings) {
  const RateLimiter = require('..');
  return threeLimits(settings, (entries) =>
    RateLimiter.consumeAll(entries).then(({ decisions }) => decisions),
  );
}

function atOnce(settings) {
  return threeLimits(settings, (entries) =>
    Promise.all(entries.map(({ limiter, id }) => limiter.consume(id))),
  );
}

function inTurn(settings) {
  return threeLimits(settings, async (entries) => {
    const decisions = [];
    for (const { limiter, id } of entries) decisions.push(await limiter.consume(id));
    return decisions;
  });
}

function flexible({ limit, seconds }, storeClient, more) {
  const { RateLimiterRedis } = require('rate-limiter-flexible');
  const useRedisPackage = !isIoredis(storeClient);
  const limiter = new RateLimiterRedis({
    storeClient,
    useRedisPackage,
    points: limit,
    duration: seconds,
    ...more,
  });
  return {
    call: (id) => limiter.consume(id),
    // A denial from its in-memory block has no points.
    allowed: ({ consumedPoints }) => consumedPoints > 0 && consumedPoints <= limit,
  };
}

async function rateLimitRedis({ limit, seconds }, client) {
  const sendCommand = isIoredis(client)
    ? (...command) => client.call(...command)
    : (...command) => client.sendCommand(command);
  const store = new (require('rate-limit-redis').RedisStore)({ sendCommand });
  await store.init({ windowMs: seconds * 1000 });
  return { call: (id) => store.increment(id), allowed: (result) => result.totalHits <= limit };
}

function asyncRateLimiter({ limit, seconds }, db) {
  const limiter = new (require('async-ratelimiter'))({ db, max: limit, duration: seconds * 1000 });
  return { call: (id) => limiter.get({ id }), allowed: (result) => result.remaining > 0 };
}

async function increx(settings) {
  const client = await nodeRedis(settings);
  const [bound, ms] = [String(settings.limit), String(settings.seconds * 1000)];
  return {
    call: (id) => client.sendCommand(['INCREX', id, 'UBOUND', bound, 'PX', ms, 'ENX']),
    allowed: ([, added]) => added === 1,
  };
}

/** A contender named `<name>, <client>` for each of the clients. */
function through(name, open, clients = Object.keys(CLIENTS)) {
  return Object.fromEntries(
    clients.map((client) => [
      `${name}, ${client}`,
      async (settings) => {
        const connection = await CLIENTS[client](settings);
        return { ...(await open(settings, connection)), connection };
      },
    ]),
  );
}

const PEERS = {
  ...through('rate-limit-redis', rateLimitRedis),
  ...through('rate-limiter-flexible', flexible),
  ...through('async-ratelimiter', asyncRateLimiter, ['ioredis', 'ioredis auto-pipelined']),
};

const CONTENDERS = {
  'sliding-limiter': ours,
  ...through('sliding-limiter', ours),
  [PREFETCHING]: (settings) => ours(settings, undefined, { prefetchMs: settings.prefetchMs }),
  [QUOTA]: quota,
  [PLAN]: plan,
  [GROUP]: group,
  [AT_ONCE]: atOnce,
  [IN_TURN]: inTurn,
  ...PEERS,
  'rate-limiter-flexible, in-memory block': async (settings) =>
    flexible(settings, await nodeRedis(settings), { inMemoryBlockOnConsumed: settings.limit }),
  [FLOOR]: increx,
  [NO_LIMITER]: () => ({ call: async () => {}, allowed: () => true }),
};

module.exports = {
  AT_ONCE,
  CONTENDERS,
  FLOOR,
  GROUP,
  IN_TURN,
  ioredis,
  NO_LIMITER,
  PEERS,
  PLAN,
  PREFETCHING,
  QUOTA,
};
