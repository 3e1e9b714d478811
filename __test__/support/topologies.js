// Redis with TLS, under Sentinels, and as a cluster.

const fs = require('node:fs');
const path = require('node:path');
const { onServerSide, serverPath } = require('./linux-side');
const { freePort, run } = require('./processes');
const { startRedis } = require('./redis');
const { atOnce, tempFolder, until } = require('./util');

const SLOTS = 16384;

const NEW_KEY = '-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes';

/** A new CA, with a certificate for a server that has these `names` and one for a client. */
async function makeCertificates({ names = 'IP:127.0.0.1,DNS:redis.test' } = {}) {
  const cwd = tempFolder();
  const file = (name) => path.join(cwd, name);
  const openssl = (line) => run('openssl', line.split(' '), { cwd, ...onServerSide });
  const request = (name, rest) => openssl(`req ${NEW_KEY} -keyout ${name}.key -subj /CN=${name} ${rest}`);
  await request('ca', '-x509 -days 2 -out ca.crt');
  fs.writeFileSync(file('leaf.ext'), `subjectAltName=${names}`);
  for (const name of ['server', 'client']) {
    await request(name, `-out ${name}.csr`);
    const signer = '-CA ca.crt -CAkey ca.key -CAcreateserial -days 2 -extfile leaf.ext';
    await openssl(`x509 -req -in ${name}.csr ${signer} -out ${name}.crt`);
  }
  return { file, openssl, read: (name) => fs.readFileSync(file(name)) };
}

function tlsFiles(certificates) {
  const files = { 'cert-file': 'server.crt', 'key-file': 'server.key', 'ca-cert-file': 'ca.crt' };
  return Object.entries(files).map(
    ([setting, name]) => `tls-${setting} ${serverPath(certificates.file(name))}`,
  );
}

async function startTls(certificates, config = ['tls-auth-clients no']) {
  const tlsPort = await freePort();
  const server = await startRedis({ config: [`tls-port ${tlsPort}`, ...tlsFiles(certificates), ...config] });
  return Object.assign(server, { tlsPort });
}

const isReplicating = async (server) => (await server.info('master_link_status')) === 'up';

function replicates(server) {
  return until(() => isReplicating(server));
}

async function startSentinels({ password, sentinelPassword, config: more = [] } = {}) {
  const auth = [...(password ? [`masterauth ${password}`] : []), ...more];
  const primary = await startRedis({ password, config: auth });
  const replica = await startRedis({ password, config: [...auth, `replicaof 127.0.0.1 ${primary.port}`] });
  await replicates(replica);
  const config = [
    `sentinel monitor main 127.0.0.1 ${primary.port} 2`,
    'sentinel down-after-milliseconds main 1000',
    'sentinel failover-timeout main 2000',
    ...(password ? [`sentinel auth-pass main ${password}`] : []),
  ];
  const sentinels = await atOnce(3, () => startRedis({ sentinel: true, password: sentinelPassword, config }));
  for (const { client } of sentinels) {
    await until(async () => (await client.call('SENTINEL', 'sentinels', 'main')).length === 2);
    await until(async () => (await client.call('SENTINEL', 'replicas', 'main'))[0]?.includes('ok'));
  }
  const addresses = sentinels.map(({ host, port }) => ({ host, port }));
  return {
    primary,
    replica,
    sentinels,
    redis: { sentinels: addresses, name: 'main', password, sentinelPassword },
  };
}

async function startCluster({
  primaries: count = 3,
  replicas: withReplicas = false,
  nodeTimeoutMs = 2000,
  config: more = [],
  startNode = (config) => startRedis({ config }),
} = {}) {
  const config = [
    'cluster-enabled yes',
    `cluster-node-timeout ${nodeTimeoutMs}`,
    'cluster-require-full-coverage no',
    'cluster-replica-validity-factor 0',
    'cluster-allow-replica-migration no',
    ...more,
  ];
  const nodes = await atOnce(withReplicas ? 2 * count : count, () => startNode(config));
  const [primaries, replicas] = [nodes.slice(0, count), nodes.slice(count)];
  for (const [index, node] of nodes.entries()) {
    node.id = await node.client.cluster('MYID');
    await node.client.cluster('SET-CONFIG-EPOCH', index + 1);
    const slots = Array.from({ length: SLOTS }, (_, slot) => slot).filter(
      (slot) => Math.floor((slot * count) / SLOTS) === index,
    );
    if (slots.length > 0) await node.client.cluster('ADDSLOTS', slots);
  }
  for (const [index, node] of nodes.entries()) {
    for (const other of nodes.slice(0, index))
      await node.client.cluster('MEET', other.host, other.tlsPort ?? other.port);
  }
  const allSee = (condition) => atOnce(nodes.length, (index) => until(() => condition(nodes[index].client)));
  await allSee(async (client) => {
    const table = await client.cluster('NODES');
    return nodes.every(({ id }) => table.includes(id));
  });
  for (const [index, replica] of replicas.entries())
    await replica.client.cluster('REPLICATE', primaries[index].id);
  await Promise.all(replicas.map(replicates));
  await allSee(async (client) => {
    const seenReplicas = (await client.cluster('NODES')).match(/slave/g) ?? [];
    return (
      seenReplicas.length === replicas.length &&
      /state:ok.*slots_ok:16384/s.test(await client.cluster('INFO'))
    );
  });
  return { nodes, primaries, replicas, redis: { cluster: [primaries[0].url] } };
}

/** Moves a slot as resharding does. `midway` runs once its keys have moved, but not yet the slot. */
async function moveSlot(slot, from, to, midway = () => {}) {
  await to.client.cluster('SETSLOT', slot, 'IMPORTING', from.id);
  await from.client.cluster('SETSLOT', slot, 'MIGRATING', to.id);
  for (;;) {
    const keys = await from.client.cluster('GETKEYSINSLOT', slot, 100);
    if (keys.length === 0) break;
    await from.client.call('MIGRATE', to.host, to.port, '', 0, 5000, 'KEYS', ...keys);
  }
  await midway();
  for (const node of [to, from]) await node.client.cluster('SETSLOT', slot, 'NODE', to.id);
}

module.exports = {
  isReplicating,
  makeCertificates,
  moveSlot,
  replicates,
  startCluster,
  startSentinels,
  startTls,
};
