// A format that is a regular expression, with a named group for each column.

import { extraFields, forwardedAmong } from './extras';
import { type Field, type Format, given, lineParser, Unreadable } from './format';

type Groups = Partial<Record<string, string>>;

/** Balancers log the whole URL. */
const PATH = /^\S+ (?:https?:\/\/[^/\s]*)?([^?\s]*)/;

const lastHop = (hops = '') =>
  given(hops.includes(',') ? hops.slice(hops.lastIndexOf(',') + 1).trim() : hops);

function fieldsOfGroup(name: string, rows: readonly Groups[]): Field<Groups>[] {
  switch (name) {
    case 'request':
      return [
        { name: 'method', read: ({ request = '' }) => given(request.split(' ', 1)[0]) },
        { name: 'path', read: ({ request = '' }) => PATH.exec(request)?.[1] ?? '' },
      ];
    case 'hops':
      return [{ name: 'address', read: ({ hops }) => lastHop(hops) }];
    case 'bytes':
      return [{ name, read: ({ bytes }) => given(bytes) || '0' }];
    case 'extras':
      return extraFields(({ extras = '' }) => extras, rows);
    default:
      return [{ name, read: (groups) => given(groups[name]) }];
  }
}

/** A server's own format may have the forwarded list in place of the address, before it, or among the extras. */
function forwardedField(fields: readonly Field<Groups>[], rows: readonly Groups[]): Field<Groups> {
  const column = forwardedAmong(fields, rows);
  return {
    name: 'forwarded',
    read: (row) => (row.hops?.includes(',') ? row.hops : (column?.read(row) ?? '')),
  };
}

export function patternFormat(name: string, pattern: RegExp, sample: readonly string[]): Format<Groups> {
  const mismatch = new Unreadable(`it is not in the ${name} format`);
  const rows = sample.map((line) => pattern.exec(line)?.groups).filter((groups) => groups !== undefined);
  const groups = Object.keys(rows[0] ?? {});
  const fields = groups.flatMap((group) => fieldsOfGroup(group, rows));
  if (groups.includes('extras') && !groups.includes('forwarded')) fields.push(forwardedField(fields, rows));
  return {
    name,
    holds: 'requests',
    fields,
    parser: (onRow) => lineParser((line) => pattern.exec(line)?.groups ?? mismatch, onRow),
  };
}
