// Lines of key=value pairs. A field looks for its own pair, which is much quicker than splitting the whole line.

import { type Field, type Format, IN_QUOTES, lineParser, Unreadable } from './format';

const MAX_FIELDS = 1000;
const KEY = String.raw`[\w.@#-]+`;
const VALUE = String.raw`(?:"(${IN_QUOTES})"|(\S*))`;
const PAIRS = new RegExp(String.raw`(?:^|\s)(${KEY})=${VALUE}`, 'g');
const STARTS_WITH_TWO_PAIRS = new RegExp(String.raw`^${KEY}=${VALUE}\s+${KEY}=`);
const NOT_PAIRS = new Unreadable('it is not made of key=value pairs');

const parse = (line: string) => (STARTS_WITH_TWO_PAIRS.test(line) ? line : NOT_PAIRS);

function fieldOf(name: string): Field<string> {
  // Earlier values are stepped over whole, since one in quotes may hold what looks like a pair.
  const earlier = String.raw`(?:[^\s"]+(?:"${IN_QUOTES}")?\s+)*?`;
  const pair = new RegExp(`^${earlier}${name.replaceAll('.', '\\.')}=${VALUE}`);
  return {
    name,
    read(line) {
      const match = pair.exec(line);
      return match?.[1] ?? match?.[2] ?? '';
    },
  };
}

export function logfmt(sample: readonly string[]): Format<string> {
  const lines = sample.filter((line) => parse(line) === line);
  const keys = new Set(lines.flatMap((line) => Array.from(line.matchAll(PAIRS), ([, key]) => key)));
  return {
    name: 'logfmt',
    holds: 'events',
    fields: [...keys].slice(0, MAX_FIELDS).map(fieldOf),
    parser: (onRow) => lineParser(parse, onRow),
  };
}
