// Clients as an app would make them. Each is closed after the test.

const { once } = require('node:events');
const { stopLater } = require('./cleanup');

/** iovalkey is a fork of the first, and runs only in some tests. */
const LIBRARIES = ['ioredis', 'node-redis'];
/** To try other versions, set TEST_IOREDIS or TEST_NODE_REDIS to a package's folder. */
const PACKAGES = {
  ioredis: process.env.TEST_IOREDIS ?? 'ioredis',
  iovalkey: 'iovalkey',
  'node-redis': process.env.TEST_NODE_REDIS ?? 'redis',
  'node-redis 5': 'redis5',
};
const RECONNECT_MS = 20;

const isNodeRedis = (library) => library.startsWith('node-redis');
const load = (library) => require(PACKAGES[library]);

async function close(client) {
  try {
    await (client.destroy ? client.destroy() : client.disconnect());
  } catch {
    // node-redis refuses to close twice.
  }
}

function track(client) {
  client.on('error', () => {});
  stopLater(() => close(client));
  return client;
}

async function whenReady(client) {
  if (client.status === undefined) await client.connect();
  else if (client.status !== 'wait') await once(client, 'ready');
  return client;
}

/** A client that is not connected yet. */
function create(library, url, options) {
  if (!isNodeRedis(library))
    return track(new (load(library))(url, { retryStrategy: () => RECONNECT_MS, ...options }));
  return track(
    load(library).createClient({ url, socket: { reconnectStrategy: () => RECONNECT_MS }, ...options }),
  );
}

/** A client that keeps trying to connect. */
function startConnecting(library, url, options) {
  const client = create(library, url, options);
  if (isNodeRedis(library)) client.connect().catch(() => {});
  return client;
}

const connect = (library, url, options) => whenReady(create(library, url, options));

function openPool(url, options) {
  const socket = { reconnectStrategy: () => RECONNECT_MS };
  return whenReady(track(load('node-redis').createClientPool({ url, socket }, options)));
}

/** `through(node)` resolves to the URL at which the client reaches that node. */
async function connectCluster(library, { nodes }, { through = (node) => node.url, login, ...options } = {}) {
  const addresses = {};
  for (const node of nodes)
    addresses[`${node.host}:${node.port}`] = {
      host: node.host,
      port: Number(new URL(await through(node)).port),
    };
  const seeds = Object.values(addresses);
  const { Cluster, createCluster } = load(library);
  const client = isNodeRedis(library)
    ? createCluster({
        // Copies: node-redis turns reconnection off in an address that it reads the slots from.
        rootNodes: seeds.map((socket) => ({ socket: { ...socket } })),
        nodeAddressMap: (address) => addresses[address] && { ...addresses[address] },
        defaults: login,
        ...options,
      })
    : new Cluster(seeds, { natMap: addresses, redisOptions: login, ...options });
  return whenReady(track(client));
}

function connectSentinels(library, { redis: { sentinels, name } }, options) {
  const client = isNodeRedis(library)
    ? load(library).createSentinel({ name, sentinelRootNodes: sentinels, ...options })
    : new (load(library))({ name, sentinels, ...options });
  return whenReady(track(client));
}

module.exports = {
  close,
  connect,
  connectCluster,
  connectSentinels,
  create,
  LIBRARIES,
  openPool,
  startConnecting,
};
