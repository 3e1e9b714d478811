import type { Rule } from '../model/rule';
import { escapeName } from './names';

/** The exact sliding window, which logs every hit. Its one parameter is the slice. */
export const log: Rule = {
  number: 0,
  script: 'decide',
  defaultPrefix: 'sl:',
  options: [],
  lacks: [],
  countsDenials: true,
  hitsExpire: true,
  hasForeignKeys: false,
  refusal: (what) => `algorithm 'log' cannot do ${what}`,
  keyspace: (prefix, name, longestMs) => `${prefix}v1:${escapeName(name)}:${longestMs}`,
  terms: (limits) => ({ limits, parameters: [1] }),
};
