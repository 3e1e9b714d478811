// ioredis, and iovalkey, which is a fork of it.

import slotOf from 'cluster-key-slot';
import { type Address, placeOf } from '../place';
import type { Bridge, ClientCopy } from './bridge';
import { type Argument, FIRST_KEY, readKeyPrefix } from './command';
import { type Emitter, onFirst } from './events';

type Method = (words: Argument[]) => Promise<unknown>;

interface Ioredis extends Emitter {
  readonly status: string;
  readonly isCluster?: boolean;
  readonly stream?: { readonly writable: boolean; unref?(): void };
  readonly condition?: { readonly select: number } | null;
  /** On a cluster, each slot's nodes, the primary first. */
  readonly slots?: readonly (readonly string[] | undefined)[];
  readonly options: Address & {
    readonly name?: string;
    readonly db?: number;
    readonly sentinels?: unknown;
    readonly keyPrefix?: Argument | null;
    readonly stringNumbers?: boolean;
    readonly redisOptions?: { readonly stringNumbers?: boolean };
  };
  connect(): Promise<unknown>;
  disconnect(): void;
  select(db: number): Promise<unknown>;
  duplicate(overrides: object): Ioredis;
  /** On a cluster. */
  nodes(): Ioredis[];
  readonly evalBuffer: Method;
  readonly evalshaBuffer: Method;
}

export function isIoredis(client: Partial<Ioredis>): client is Ioredis {
  return typeof client.evalshaBuffer === 'function' && typeof client.status === 'string';
}

export function ioredisBridge(client: Ioredis): Bridge {
  const { host, port, path, name, sentinels, redisOptions } = client.options;
  const { stringNumbers } = redisOptions ?? client.options;
  const keyPrefix = readKeyPrefix(client.options.keyPrefix);
  const address = sentinels ? `the Sentinels' ${name}` : (path ?? `${host}:${port}`);
  const prefixBytes = Buffer.byteLength(keyPrefix);
  const nodeOf = (key: Argument) => client.slots?.[slotOf(key)]?.[0];
  return {
    topology: client.isCluster ? 'cluster' : sentinels ? 'sentinel' : 'unknown',
    place: client.isCluster || sentinels ? undefined : placeOf(client.options, client.options.db),
    keyPrefix,
    serverOf: (key) => (client.isCluster ? (nodeOf(key) ?? 'a cluster') : address),
    state() {
      // A client with lazyConnect waits for its first command, so connect it as that command would.
      if (client.status === 'wait') client.connect().catch(() => {});
      if (client.status === 'end') return 'closed';
      // The status lags behind a socket that has just ended.
      return client.status === 'ready' && client.stream?.writable !== false ? 'ready' : 'connecting';
    },
    call(command) {
      const words = command.slice(1);
      // Our keys include the client's prefix, since their slots depend on it. Strip it, or ioredis adds it twice.
      const keyCount = prefixBytes === 0 ? 0 : Number(command[FIRST_KEY - 1]);
      for (let at = FIRST_KEY; at < FIRST_KEY + keyCount; at++)
        words[at - 1] = command[at].slice(prefixBytes);
      // `callBuffer` would lose the command's name under auto-pipelining.
      const reply = command[0] === 'EVAL' ? client.evalBuffer(words) : client.evalshaBuffer(words);
      return stringNumbers ? reply.then(withNumbers) : reply;
    },
    onceLost(key, listener) {
      const owner = client.isCluster && nodeOf(key);
      const isOwner = ({ options }: Ioredis) => `${options.host}:${options.port}` === owner;
      const connection = client.isCluster ? client.nodes().find(isOwner) : client;
      return connection && onFirst(connection, ['close'], listener);
    },
    copy: () => copyOf(client),
  };
}

function copyOf(client: Ioredis): ClientCopy {
  const copy = client.duplicate({
    lazyConnect: true,
    retryStrategy: null,
    sentinelRetryStrategy: null,
    reconnectOnError: null,
    failoverDetector: false,
  });
  copy.on('error', () => {});
  return {
    bridge: ioredisBridge(copy),
    connect: () => copy.connect().then(() => copy.stream?.unref?.()),
    async selectDatabase() {
      const db = client.condition?.select;
      if (db !== undefined && db !== client.options.db) await copy.select(db);
    },
    close: () => copy.disconnect(),
  };
}

/** Undoes `stringNumbers`. Redis's own strings come as Buffers. */
function withNumbers(reply: unknown): unknown {
  if (Array.isArray(reply)) return reply.map(withNumbers);
  return typeof reply === 'string' ? Number(reply) : reply;
}
