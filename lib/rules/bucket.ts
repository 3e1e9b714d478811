import { limitOf } from '../common/input';
import { shareOf } from '../common/share';
import type { Rule } from '../model/rule';
import { escapeName } from './names';

/** The token bucket. Its terms are the burst as the limit, and the units that return in a window as the parameter. */
export const bucket: Rule = {
  number: 3,
  script: 'decide',
  defaultPrefix: 'sl:',
  options: ['burst'],
  lacks: ['several windows', 'prefetchMs'],
  countsDenials: false,
  hitsExpire: false,
  hasForeignKeys: false,
  refusal: (what) => `algorithm 'bucket' cannot do ${what}; use algorithm 'log'`,
  keyspace: (prefix, name, windowMs) => `${prefix}b1:${escapeName(name)}:${windowMs}`,
  terms: ([rate], _, { burst = rate }) => ({ limits: [limitOf('burst', burst)], parameters: [rate] }),
  nameSuffix: ({ limits: [burst], parameters: [rate] }) => (burst === rate ? '' : `+${burst}`),
  sustainedLimit: ([rate]) => rate,
  shareOfParameters: ([rate], share) => [shareOf(rate, share)],
};
