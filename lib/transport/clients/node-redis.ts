// node-redis 4 and later: a client, a pool, a cluster, a Sentinel client or a connection borrowed from one.

import slotOf from 'cluster-key-slot';
import type { Timers } from '../../common/timers';
import type { Bridge, ClientCopy } from './bridge';
import { type Argument, FIRST_KEY, readKeyPrefix } from './command';
import { onFirst } from './events';
import type { Connection, Sender } from './node-redis-connection';
import { type Pool, poolSender } from './pool';
import { type SentinelClient, sentinelSender } from './sentinel';

interface Node {
  readonly address: string;
  /** Missing, or a promise, until the cluster first needs it. */
  readonly client?: Partial<Connection>;
}

interface NodeRedis {
  readonly isOpen: boolean;
  /** A pool has none. */
  readonly isReady?: boolean;
  readonly isClosing?: boolean;
  /** Version 6's `keyPrefix`. Every kind of client has this field, but `sendCommand` does not add the prefix. */
  readonly _keyPrefix?: Argument;
  /** The promise API of a version 4 client in `legacyMode`. */
  readonly v4: Pick<NodeRedis, 'sendCommand'>;
  readonly slots?: readonly ({ readonly master: Node } | undefined)[];
  readonly options?: {
    readonly legacyMode?: boolean;
    readonly socket?: { readonly host?: string; readonly port?: number; readonly path?: string };
  };
  sendCommand(...args: unknown[]): Promise<unknown>;
}

const BLOB_STRING = 36;

export function isNodeRedis(client: Partial<NodeRedis>): client is NodeRedis {
  return typeof client.sendCommand === 'function' && typeof client.isOpen === 'boolean';
}

const isPool = (client: object): client is Pool => 'tasksQueueLength' in client;

const isSentinel = (client: object): client is SentinelClient =>
  'getSentinelNode' in client || ('release' in client && '_execute' in client);

function senderOf(client: NodeRedis, topology: Bridge['topology'], timers: Timers): Sender {
  // Version 4 reads `returnBuffers`, and later versions `typeMapping`. `asap` would reverse the commands.
  const options = { returnBuffers: true, typeMapping: { [BLOB_STRING]: Buffer }, asap: false };
  if (topology === 'cluster')
    return { call: (command) => client.sendCommand(command[FIRST_KEY], false, command, options) };
  if (isSentinel(client)) return sentinelSender(client, options, timers);
  if (isPool(client)) return poolSender(client, options);
  const promiseApi = client.options?.legacyMode ? client.v4 : client;
  const connection = client as NodeRedis & Connection;
  return { call: (command) => promiseApi.sendCommand(command, options), connection };
}

export function nodeRedisBridge(client: NodeRedis, timers: Timers): Bridge {
  const topology = 'slots' in client ? 'cluster' : isSentinel(client) ? 'sentinel' : 'unknown';
  const sender = senderOf(client, topology, timers);
  const { host = 'localhost', port = 6379, path = `${host}:${port}` } = client.options?.socket ?? {};
  const address = topology === 'unknown' && !isPool(client) ? path : "the client's server";
  const nodeOf = (key: Argument) =>
    topology === 'cluster' ? client.slots?.[slotOf(key)]?.master : undefined;
  return {
    topology,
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
  const original: NodeRedis = connection as Connection & NodeRedis;
  const promiseApi = original.options?.legacyMode ? original.v4 : original;
  const copy = connection.duplicate({
    socket: { ...connection.options?.socket, reconnectStrategy: false },
    clientSideCache: undefined,
    legacyMode: false,
    pingInterval: 0,
  });
  copy.on('error', () => {});
  copy.unref?.();
  return {
    bridge: nodeRedisBridge(copy as Connection & NodeRedis, timers),
    connect: () => copy.connect(),
    async selectDatabase() {
      // Only Redis knows which database the client selected. If an ACL forbids asking, use the settings' database.
      const info = await promiseApi.sendCommand(['CLIENT', 'INFO']).catch(() => '');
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
