// node-redis 4 and later: a client, a pool, a cluster a Sentinel client or a lease from one.

import slotOf from 'cluster-key-slot';
import type { Timers } from '../../common/timers';
import type { Bridge, Copy } from './bridge';
import { type Argument, FIRST_KEY, readKeyPrefix } from './command';
import { onFirst } from './events';
import type { Caller, Member } from './member';
import { type Pool, poolCaller } from './pool';
import { type SentinelClient, sentinelCaller } from './sentinel';

interface Node {
  readonly address: string;
  /** Missing, or a promise, until the cluster first needs it. */
  readonly client?: Partial<Member>;
}

interface NodeRedis {
  readonly isOpen: boolean;
  /** A pool has none. */
  readonly isReady?: boolean;
  readonly isClosing?: boolean;
  /** Version 6's `keyPrefix`, which only this shows on every kind of client. `sendCommand` does not add it. */
  readonly _keyPrefix?: Argument;
  /** The promises of a version 4 client in `legacyMode`. */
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

function callerOf(client: NodeRedis, topology: Bridge['topology'], timers: Timers): Caller {
  // Version 4 reads the first, and later ones the second. `asap` would reverse the commands.
  const options = { returnBuffers: true, typeMapping: { [BLOB_STRING]: Buffer }, asap: false };
  if (topology === 'cluster')
    return { call: (command) => client.sendCommand(command[FIRST_KEY], false, command, options) };
  if (isSentinel(client)) return sentinelCaller(client, options, timers);
  if (isPool(client)) return poolCaller(client, options);
  const sender = client.options?.legacyMode ? client.v4 : client;
  return { call: (command) => sender.sendCommand(command, options), member: client as NodeRedis & Member };
}

export function nodeRedisBridge(client: NodeRedis, timers: Timers): Bridge {
  const topology = 'slots' in client ? 'cluster' : isSentinel(client) ? 'sentinel' : 'unknown';
  const caller = callerOf(client, topology, timers);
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
    call: caller.call,
    onceLost(key, listener) {
      const member = caller.member ?? nodeOf(key)?.client;
      // Without a listener a lost connection ends the process, and ours must not change that.
      if (!member?.listenerCount?.('error')) return undefined;
      return onFirst(member as Member, ['error', 'end'], listener);
    },
    // A Sentinel client asks for the primary by itself after a READONLY.
    copy: () => (topology === 'unknown' && caller.member ? copyOf(caller.member, timers) : undefined),
  };
}

function copyOf(member: Member, timers: Timers): Copy {
  const original: NodeRedis = member as Member & NodeRedis;
  const sender = original.options?.legacyMode ? original.v4 : original;
  const copy = member.duplicate({
    socket: { ...member.options?.socket, reconnectStrategy: false },
    clientSideCache: undefined,
    legacyMode: false,
    pingInterval: 0,
  });
  copy.on('error', () => {});
  copy.unref?.();
  return {
    bridge: nodeRedisBridge(copy as Member & NodeRedis, timers),
    connect: () => copy.connect(),
    async selectDatabase() {
      // The client keeps its database to itself. If an ACL forbids the question, the settings stand.
      const info = await sender.sendCommand(['CLIENT', 'INFO']).catch(() => '');
      const db = / db=(\d+)/.exec(`${info}`)?.[1];
      if (db && Number(db) !== (member.options?.database ?? 0)) await copy.sendCommand(['SELECT', db]);
    },
    close() {
      if (!copy.isOpen) return;
      if (copy.destroy) copy.destroy();
      else copy.disconnect().catch(() => {});
    },
  };
}
