// node-redis 4 and later: a client, a pool, a cluster, a Sentinel client or a connection borrowed from one.

import slotOf from 'cluster-key-slot';
import type { Timers } from '../../common/timers';
import { placeOf } from '../place';
import type { Bridge, ClientCopy } from './bridge';
import { type Argument, FIRST_KEY, readKeyPrefix } from './command';
import { onFirst } from './events';
import type { Client, Connection, Sender } from './node-redis-connection';
import { type Pool, poolSender } from './pool';
import { type SentinelClient, sentinelSender } from './sentinel';

interface Node {
  readonly address: string;
  /** Missing, or a promise, until the cluster first needs it. */
  readonly client?: Partial<Connection>;
}

interface NodeRedis extends Client {
  readonly isClosing?: boolean;
  /** Version 6's `keyPrefix`. Every kind of client has this field, but `sendCommand` does not add the prefix. */
  readonly _keyPrefix?: Argument;
  readonly slots?: readonly ({ readonly master: Node } | undefined)[];
}

const BLOB_STRING = 36;

export function isNodeRedis(client: Partial<NodeRedis>): client is NodeRedis {
  return typeof client.sendCommand === 'function' && typeof client.isOpen === 'boolean';
}

const isPool = (client: object): client is Pool => 'tasksQueueLength' in client;

const isSentinel = (client: object): client is SentinelClient =>
  'getSentinelNode' in client || ('release' in client && '_execute' in client);

const promiseApiOf = (client: Client) => (client.options?.legacyMode ? client.v4 : client);

function senderOf(client: NodeRedis, topology: Bridge['topology'], timers: Timers): Sender {
  // Version 4 reads `returnBuffers`, and later versions `typeMapping`. `asap` would reverse the commands.
  const options = { returnBuffers: true, typeMapping: { [BLOB_STRING]: Buffer }, asap: false };
  if (topology === 'cluster')
    return { call: (command) => client.sendCommand(command[FIRST_KEY], false, command, options) };
  if (isSentinel(client)) return sentinelSender(client, options, timers);
  if (isPool(client)) return poolSender(client, options);
  const promiseApi = promiseApiOf(client);
  return { call: (command) => promiseApi.sendCommand(command, options), connection: client as Connection };
}

export function nodeRedisBridge(client: NodeRedis, timers: Timers): Bridge {
  const topology = 'slots' in client ? 'cluster' : isSentinel(client) ? 'sentinel' : 'unknown';
  const sender = senderOf(client, topology, timers);
  const { options } = client;
  const { host = 'localhost', port = 6379, path = `${host}:${port}` } = options?.socket ?? {};
  const address = topology === 'unknown' && !isPool(client) ? path : "the client's server";
  const nodeOf = (key: Argument) =>
    topology === 'cluster' ? client.slots?.[slotOf(key)]?.master : undefined;
  return {
    topology,
    place:
      topology === 'unknown' && options ? placeOf(options.socket ?? options, options.database) : undefined,
    keyPrefix: readKeyPrefix(client._keyPrefix),
    serverOf: (key) => nodeOf(key)?.address ?? address,
    state(key) {
      if (!client.isOpen || client.isClosing) return 'closed';
      const node = nodeOf(key);
      const isWaiting =
        topology === 'cluster' && (node === undefined || (node.client?.isOpen && !node.client.isReady));
      return isWaiting || client.isReady === false ? 'connecting' : 'ready';
    },
    call: sender.call,
    onceLost(key, listener) {
      const connection = sender.connection ?? nodeOf(key)?.client;
      // If the app has no 'error' listener, a lost connection ends the process. Adding ours would change that.
      if (!connection?.listenerCount?.('error')) return undefined;
      return onFirst(connection as Connection, ['error', 'end'], listener);
    },
    // A Sentinel client asks for the primary by itself after a READONLY.
    copy: () => (topology === 'unknown' && sender.connection ? copyOf(sender.connection, timers) : undefined),
  };
}

function copyOf(connection: Connection, timers: Timers): ClientCopy {
  const copy = connection.duplicate({
    socket: { ...connection.options?.socket, reconnectStrategy: false },
    clientSideCache: undefined,
    legacyMode: false,
    pingInterval: 0,
  });
  copy.on('error', () => {});
  copy.unref?.();
  return {
    bridge: nodeRedisBridge(copy, timers),
    connect: () => copy.connect(),
    async selectDatabase() {
      // Only Redis knows which database the client selected. If an ACL forbids asking, use the settings' database.
      const info = await promiseApiOf(connection)
        .sendCommand(['CLIENT', 'INFO'])
        .catch(() => '');
      const db = / db=(\d+)/.exec(`${info}`)?.[1];
      if (db && Number(db) !== (connection.options?.database ?? 0)) await copy.sendCommand(['SELECT', db]);
    },
    close() {
      if (!copy.isOpen) return;
      if (copy.destroy) copy.destroy();
      else copy.disconnect().catch(() => {});
    },
  };
}
