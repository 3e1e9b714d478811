import type { Rule } from '../model/rule';
import { log } from './log';
import { escapeName } from './names';

/** What a fleet knows of a vendor. It decides no calls, and is a rule only to have keys and a store. */
export const notes: Rule = {
  ...log,
  script: 'notes',
  keyspace: (prefix, name) => `${prefix}f1:${escapeName(name)}`,
};
