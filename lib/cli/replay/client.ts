// A request's client: the address that connected, or the one that it forwarded if it is a proxy.

import { type Field, type Sample, valuesOf } from './formats/format';
import { clientIfList, clientIn, isAddress, isPrivate } from './forwarded';
import { FORWARDED, fieldsNamed } from './names';

const CONNECTED = [
  /^(req|request|httprequest|http|network|meta|metareq)?(clientip|clienthost|cip)$/,
  /^client(addr|address)$/,
  /remote(address|addr|ip|host)$|^(req|request|meta|metareq|context)?(ip|ipaddress|address)$/,
  /(source|src|user|peer)(ip|address)$|clientip$/,
];

/** Behind a CDN, most public addresses or their requests have the header. Where few do, the clients wrote it. */
function isBehindPublicProxies(connected: Field, forwarded: Field, rows: readonly unknown[]): boolean {
  const fromPublic = rows.filter((row) => !isPrivate(connected.read(row)));
  const withHeader = fromPublic.filter(forwarded.read);
  const addressesIn = (some: unknown[]) => new Set(some.map(connected.read)).size;
  return 2 * withHeader.length >= fromPublic.length || 2 * addressesIn(withHeader) > addressesIn(fromPublic);
}

/** Whether a series has more than one value. */
class Variety {
  isVaried = false;
  #first: string | undefined;

  add(value: string): void {
    this.#first ??= value;
    this.isVaried ||= value !== this.#first;
  }
}

export class Client implements Field {
  readonly name = 'client';
  readonly connected: Field | undefined;
  readonly forwarded: Field | undefined;
  /** What the rows read so far were like. */
  readonly seen = { forwarded: 0, direct: 0, distrusted: 0, hasPublicClient: false };
  readonly #proxies = new Variety();
  readonly #forwardedClients = new Variety();
  readonly #trustsPublicProxies: boolean;

  constructor(connected: Field | undefined, forwarded: Field | undefined, rows: readonly unknown[]) {
    this.connected = connected;
    this.forwarded = forwarded;
    this.#trustsPublicProxies = !connected || !forwarded || isBehindPublicProxies(connected, forwarded, rows);
  }

  readonly read = (row: unknown): string => {
    const peer = clientIfList(this.connected?.read(row) ?? '');
    const list = this.forwarded?.read(row) ?? '';
    let client = clientIn(list);
    // A private address behind a public one is inside the client's own network.
    if (client !== '' && peer !== '' && !isPrivate(peer) && isPrivate(client)) client = '';
    if (client !== '' && !this.#trusts(peer, list)) {
      this.seen.distrusted++;
      client = '';
    }
    if (client !== '') this.seen.forwarded++;
    else if (peer !== '') this.seen.direct++;
    if (client !== '' && !this.#forwardedClients.isVaried) {
      this.#forwardedClients.add(client);
      if (!isPrivate(peer)) this.#proxies.add(peer);
    }
    client ||= peer;
    this.seen.hasPublicClient ||= client !== '' && !isPrivate(client);
    return client;
  };

  /** If so, the column may hold the server's own address, as nginx's $host can. */
  get doAllForwardOneAddress(): boolean {
    return this.#proxies.isVaried && !this.#forwardedClients.isVaried;
  }

  #trusts(peer: string, list: string): boolean {
    return this.#trustsPublicProxies || isPrivate(peer) || list.endsWith(peer);
  }
}

/** Undefined if the sample has no addresses. */
export function findClient({ format: { fields, holds }, rows }: Sample): Client | undefined {
  const hasAddresses = (field: Field) => valuesOf(field, rows).some((value) => isAddress(clientIn(value)));
  const named = fieldsNamed(fields, ...CONNECTED);
  // A server may log a host's name, or a socket's.
  const connected =
    named.find(hasAddresses) ?? named.find((field) => holds === 'requests' && rows.some(field.read));
  const lists = fieldsNamed(fields, ...FORWARDED);
  const forwarded = lists.find(hasAddresses);
  return connected || forwarded ? new Client(connected, forwarded ?? lists.at(-1), rows) : undefined;
}
