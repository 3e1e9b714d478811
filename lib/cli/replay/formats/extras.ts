// The values that people add to a server's usual format. They have no names, so they are numbered.

import { clientIn, isAddressList, isPrivate } from '../forwarded';
import { type Field, given, valuesOf } from './format';

const MAX_EXTRAS = 40;
/** A value in quotes or brackets, or a word or list of words, maybe after `name=`. HAProxy puts bars between. */
const VALUE =
  /(?:([\w-]{1,40})=)?(?:"([^"\\]*(?:\\.[^"\\]*)*)"|\[([^\][]*)\](?![^\s|])|((?:[^\s,|]|, ?)+))|(?<=^|\|)(?=\|)/g;
const FORWARDED_LABEL = /forward|fwd|xff|real|client|connecting/i;
const SPARE_NAME = /^(host|extra\d+)$/;
/** Any two quoted values after the size pass for these. */
const HEADER_NAME = /^(referer|agent)$/;
const PORT = /(?:\.\d+|\]):\d+$/;
const MIN_ADDRESS_SHARE = 0.8;

const textOf = (match: RegExpMatchArray | undefined) => given(match?.[2] ?? match?.[3] ?? match?.[4]);

function valueAt(text: string, place: number): RegExpMatchArray | undefined {
  VALUE.lastIndex = 0;
  let match: RegExpExecArray | null = null;
  for (let at = 0; at <= place; at++) {
    if (match?.[0] === '') VALUE.lastIndex++;
    match = VALUE.exec(text);
    if (!match) return undefined;
  }
  return match ?? undefined;
}

interface Extra<Row> extends Field<Row> {
  /** The `name` of `name=value`. */
  readonly label?: string | undefined;
}

export function extraFields<Row>(extrasOf: (row: Row) => string, rows: readonly Row[]): Extra<Row>[] {
  const fields: Extra<Row>[] = [];
  for (let place = 0; place < MAX_EXTRAS; place++) {
    const example = rows.map(extrasOf).find((text) => valueAt(text, place));
    if (example === undefined) break;
    fields.push({
      name: `extra${place + 1}`,
      label: valueAt(example, place)?.[1],
      read: (row) => textOf(valueAt(extrasOf(row), place)),
    });
  }
  return fields;
}

/** The column that holds forwarded addresses, going by its values. */
export function forwardedAmong<Row>(
  fields: readonly Extra<Row>[],
  rows: readonly Row[],
): Field<Row> | undefined {
  const address = fields.find(({ name }) => name === 'address');
  const peers = address ? valuesOf(address, rows) : [];
  const publicPeers = new Set(peers.filter((peer) => !isPrivate(peer))).size;

  const candidates = fields.flatMap((field) => {
    const { name, label } = field;
    const isHeader = HEADER_NAME.test(name);
    if (!(isHeader || SPARE_NAME.test(name)) || (label && !FORWARDED_LABEL.test(label))) return [];
    const values = valuesOf(field, rows).filter((value) => value !== 'unknown');
    // The odd client sends an address as its referer.
    if (isHeader && 2 * values.length <= rows.length) return [];
    const clients = values.filter(isAddressList).map(clientIn);
    if (clients.length < MIN_ADDRESS_SHARE * values.length) return [];
    const variety = new Set(clients).size;
    // nginx's stock format has the list first. An extra that is empty in the sample may be filled further on.
    const isExpected = name === 'extra1' || label !== undefined || (name !== 'host' && values.length === 0);
    const isServer = (client: string) => PORT.test(client) && (isPrivate(client) || name === 'host');
    if (clients.some(isServer) || (!isExpected && variety < Math.max(1, Math.min(2, publicPeers)))) return [];
    return [{ field, variety }];
  });
  return candidates.sort((a, b) => b.variety - a.variety)[0]?.field;
}
