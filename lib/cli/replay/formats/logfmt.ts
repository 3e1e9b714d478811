// Lines of key=value pairs.

import { type Format, lineParser, Unreadable } from './format';

type Pairs = Map<string, string>;

const MAX_FIELDS = 10_000;
const PAIR = /(?:^|\s)([\w.@#-]+)=(?:"([^"\\]*(?:\\.[^"\\]*)*)"|(\S*))/g;
const STARTS_WITH_KEY = /^[\w.@#-]+=/;
const NOT_PAIRS = new Unreadable('it is not made of key=value pairs');

function parse(line: string): Pairs | Unreadable {
  if (!STARTS_WITH_KEY.test(line)) return NOT_PAIRS;
  const pairs: Pairs = new Map();
  for (let pair = PAIR.exec(line); pair; pair = PAIR.exec(line)) pairs.set(pair[1], pair[2] ?? pair[3]);
  return pairs.size > 1 ? pairs : NOT_PAIRS;
}

export function logfmt(sample: readonly string[]): Format<Pairs> {
  const keys = new Set(sample.map(parse).flatMap((pairs) => (pairs instanceof Map ? [...pairs.keys()] : [])));
  return {
    name: 'logfmt',
    holds: 'events',
    fields: [...keys].slice(0, MAX_FIELDS).map((name) => ({ name, read: (pairs) => pairs.get(name) ?? '' })),
    parser: (onRow) => lineParser(parse, onRow),
  };
}
