// Which database a `redis` option names, as text that is the same for a URL, its fields and a client.

import type { Target } from './target';
import type { Transport } from './transport';

interface Address {
  readonly host?: string | undefined;
  readonly port?: number | string | undefined;
  readonly path?: string | undefined;
}

/** The settings of ioredis and node-redis. A pool shows none. */
interface ClientOptions extends Address {
  readonly socket?: Address;
  readonly db?: number;
  readonly database?: number;
}

const LOOPBACK = ['localhost', '127.0.0.1', '::1'];

function placeOf(
  topology: Transport['topology'],
  { host = 'localhost', port = 6379, path }: Address,
  db = 0,
) {
  // Any of their nodes may stand for these, so no address tells two of them apart.
  if (topology !== 'unknown') return `${topology} ${db}`;
  return `${path ?? `${LOOPBACK.includes(host) ? 'localhost' : host.toLowerCase()}:${port}`} ${db}`;
}

export function placeOfTarget({ addresses: [address], access, cluster, sentinel }: Target): string {
  const topology = cluster ? 'cluster' : sentinel ? 'sentinel' : 'unknown';
  return placeOf(topology, address.port === undefined ? { path: address.host } : address, access.db);
}

export function placeOfClient(client: { options?: ClientOptions }, topology: Transport['topology']): string {
  const { options = {} } = client;
  return placeOf(topology, options.socket ?? options, options.db ?? options.database);
}
