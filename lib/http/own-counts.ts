// Limiters that middlewares make share counts only if they have the same name, on Redis and in memory alike.

import { warn } from '../common/warnings';
import { mountOf } from '../limiter/mount';
import { makeNumbered, type Numbered, noteServing } from './numbering';

const named = new WeakSet<object>();

/**
 * Returns `asked`, the limiter that a middleware's options made. If it has no name and would share an earlier
 * limiter's counts, returns one with a numbered name, made by `rename`. `limit` is the text for a warning.
 */
export function withOwnCounts<Limiter extends Numbered & { name: string; close(): Promise<void> }>(
  asked: Limiter,
  { isNamed, limit }: { isNamed: boolean; limit: string },
  rename: (name: string) => Limiter,
): Limiter {
  const { counts } = mountOf(asked);
  if (isNamed) named.add(asked);
  if (isNamed || counts === undefined) return asked;
  const make = (number: number) => {
    if (number === 1) return asked;
    const renamed = rename(`${asked.name}#${number}`);
    if (renamed !== asked) void asked.close();
    return renamed;
  };
  return makeNumbered(counts, make, () =>
    warn(
      'SHARED_COUNT',
      `a middleware with ${limit} was made after requests had begun, and shares the count of an earlier one in Redis. Make it once, and give it a \`name\` of its own.`,
    ),
  );
}

/** A middleware calls this before its first decision. `app` is any object that stands for the whole app. */
export function noteFirstRequest(limiter: object, app?: object): void {
  noteServing(limiter);
  if (app && named.has(limiter)) mountOf(limiter).shareWithin?.(app);
}
