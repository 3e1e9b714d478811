import { Failure, MISUSED } from '../failure';
import { named } from './describe';
import type { FoundLimiter } from './key-names';

/** The one limiter that a change applies to. `none` is the message if there is no candidate. */
export function chooseLimiter(candidates: readonly FoundLimiter[], none: string): FoundLimiter {
  if (candidates.length === 1) return candidates[0];
  if (candidates.length === 0) throw new Failure(none);
  const [first] = candidates;
  const option = candidates.some(({ name }) => name !== first.name)
    ? '--name'
    : candidates.some(({ longestMs }) => longestMs !== first.longestMs)
      ? '--window'
      : '--algorithm';
  const choices = candidates.map((limiter) => `\n  ${named(limiter)}`).join('');
  throw new Failure(`several limiters could be meant. Choose one with ${option}:${choices}`, MISUSED);
}
