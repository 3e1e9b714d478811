import type { Rule } from '../model/rule';
import { log } from './log';

/** A log in a plain sorted set, which other programs can read and write. */
export const zset: Rule = {
  ...log,
  number: 1,
  script: 'zset',
  defaultPrefix: 'rate_limit:',
  lacks: [
    'several windows',
    'costs',
    'blocks',
    'groups',
    'settling',
    'trackDenials',
    'prefetchMs',
    'overrides',
  ],
  hasForeignKeys: true,
  refusal: (what) =>
    `layout 'zset' is a plain set of hits per id and cannot do ${what}; use layout 'compact'`,
  keyspace: (prefix) => prefix,
};
