import type { Rule } from '../model/rule';
import { log } from './log';
import { escapeName } from './names';

/** How many may be held at once. Its window is the lease, and a request's parameters are the permit's token. */
export const permits: Rule = {
  ...log,
  number: 2,
  script: 'permits',
  keyspace: (prefix, name) => `${prefix}c1:${escapeName(name)}`,
};
