// The servers of the soak, and what is done to them.

const { keepPortsApart } = require('../../__test__/support/processes');
const { startProxy } = require('../../__test__/support/proxy');
const { startRedis } = require('../../__test__/support/redis');
const {
  isReplicating,
  moveSlot,
  startCluster,
  startSentinels,
} = require('../../__test__/support/topologies');
const { sleep, until } = require('../../__test__/support/util');
const { busyKeys } = require('./plan');

const isPrimary = async (server) => (await server.info('role')) === 'master';

/** Kills the primary of a pair, and brings it back once the replica has taken over. */
async function failOver(pair) {
  const [primary, replica] = (await isPrimary(pair[0])) ? pair : pair.toReversed();
  await primary.kill();
  await until(() => isPrimary(replica), 120_000);
  await primary.start();
  // Sentinel may give up a slow failover and keep the old primary, so either can end as the replica.
  await until(async () => (await isReplicating(primary)) || isReplicating(replica), 120_000);
}

async function freeze(server, ms) {
  await server.freeze();
  await sleep(ms);
  await server.thaw();
}

/**
 * Each fault has the topology that it hits, and says whether Redis may lose data by it, and whether a process
 * shuts down as it ends.
 */
async function startServers() {
  keepPortsApart();
  const single = await startRedis();
  const link = await startProxy(single);
  const { primary, replica, redis: sentinel } = await startSentinels();
  const cluster = await startCluster({ replicas: true, nodeTimeoutMs: 3000 });
  const shards = cluster.primaries.map((node, index) => [node, cluster.replicas[index]]);
  const primaryOf = async (pair) => ((await isPrimary(pair[0])) ? pair[0] : pair[1]);
  let turn = 0;

  async function reshard() {
    const primaries = await Promise.all(shards.map(primaryOf));
    for (const key of busyKeys()) {
      const slot = await primaries[0].client.cluster('KEYSLOT', key);
      const owns = (node) =>
        node.client.exists(key).then(
          () => true,
          () => false,
        );
      const from = (await Promise.all(primaries.map(owns))).indexOf(true);
      await moveSlot(slot, primaries[from], primaries[(from + 1) % primaries.length], () => sleep(100));
    }
  }

  async function restart() {
    await single.kill();
    await sleep(2000);
    await single.start();
  }

  async function cutLink() {
    link.cut();
    await sleep(4000);
    link.mend();
  }

  async function loseReplies() {
    for (let loss = 0; loss < 10; loss++) {
      link.dropReplies = true;
      await sleep(30);
      link.mend();
      await sleep(200);
    }
  }

  const faults = [
    { name: 'cut the link', topology: 'single', deploys: true, run: cutLink },
    { name: 'lose replies', topology: 'single', run: loseReplies },
    { name: 'freeze', topology: 'single', deploys: true, run: () => freeze(single, 3000) },
    { name: 'reshard', topology: 'cluster', run: reshard },
    {
      name: 'freeze',
      topology: 'sentinel',
      run: async () => freeze(await primaryOf([primary, replica]), 700),
    },
    { name: 'kill and restart', topology: 'single', losesData: true, run: restart },
    { name: 'failover', topology: 'sentinel', losesData: true, run: () => failOver([primary, replica]) },
    { name: 'freeze', topology: 'cluster', run: async () => freeze(await primaryOf(shards[turn % 3]), 1200) },
    { name: 'failover', topology: 'cluster', losesData: true, run: () => failOver(shards[turn++ % 3]) },
  ];
  return { faults, targets: { single: link.url, sentinel, cluster: cluster.redis } };
}

module.exports = { startServers };
