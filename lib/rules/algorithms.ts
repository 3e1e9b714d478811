// The rules that a `RateLimiter`'s options can choose.

import { unsupported } from '../common/errors';
import { choice, type Fields } from '../common/input';
import type { Rule } from '../model/rule';
import { bucket } from './bucket';
import { counter } from './counter';
import { log } from './log';
import { zset } from './zset';

export const ALGORITHMS = { log, counter, bucket };

type Algorithm = keyof typeof ALGORITHMS;

/** The options that only some rules take. */
export const RULE_OPTIONS = Object.values(ALGORITHMS).flatMap(({ options }) => options);

export function ruleFor(options: Fields): Rule {
  const algorithm = choice('algorithm', options.algorithm, Object.keys(ALGORITHMS) as [Algorithm]);
  const isZset = choice('layout', options.layout, ['compact', 'zset']) === 'zset';
  if (isZset && algorithm !== 'log') throw unsupported(zset.refusal(`algorithm '${algorithm}'`));
  const rule = isZset ? zset : ALGORITHMS[algorithm];
  for (const [name, { options: own }] of Object.entries(ALGORITHMS)) {
    const stray = own.find((option) => options[option] !== undefined && !rule.options.includes(option));
    if (stray) throw unsupported(`${stray} needs algorithm '${name}'`);
  }
  return rule;
}
