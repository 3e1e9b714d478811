// A limit as people type it.

import { InvalidArgumentError } from 'commander';
import { MAX_WINDOWS } from '../../model/numbers';
import { COUNT, countOf, SPAN, spanOf } from '../amounts';

export interface Limit {
  readonly limit: number;
  readonly ms: number;
  /** Makes it a token bucket. */
  readonly burst?: number | undefined;
}

const LIMIT = new RegExp(`^${COUNT.source} *(?:r|reqs?|requests?|tokens?)? *(?:/|per) *${SPAN.source}$`, 'i');

function readLimit(text: string): Limit {
  const [, count, scale, length, unit] = LIMIT.exec(text.trim()) ?? [];
  if (count === undefined || !(length || unit)) {
    throw new InvalidArgumentError('Write a count and a window, such as 100/60, 100/min or 300k/1h.');
  }
  return { ms: spanOf('window', length, unit), limit: countOf(count, scale) };
}

export function addLimit(text: string, earlier: Limit[] = []): Limit[] {
  if (earlier.length === MAX_WINDOWS)
    throw new InvalidArgumentError(`A policy has up to ${MAX_WINDOWS} windows.`);
  return [...earlier, readLimit(text)];
}
