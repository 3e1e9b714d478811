// Names the server and database of a `redis` option. A URL, its fields and a client all give the same text.

import type { Target } from './target';

export interface Address {
  readonly host?: string | undefined;
  readonly port?: number | string | undefined;
  readonly path?: string | undefined;
}

const LOOPBACK = ['localhost', '127.0.0.1', '::1'];

export function placeOf({ host = 'localhost', port = 6379, path }: Address, db = 0): string {
  return `${path ?? `${LOOPBACK.includes(host) ? 'localhost' : host.toLowerCase()}:${port}`} ${db}`;
}

export function placeOfTarget({
  addresses: [address],
  access,
  cluster,
  sentinel,
}: Target): string | undefined {
  if (cluster || sentinel) return undefined;
  return placeOf(address.port === undefined ? { path: address.host } : address, access.db);
}
