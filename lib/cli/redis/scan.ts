// Walks the limiters' keys a page at a time, on each primary in turn.

import { messageOf } from '../../common/errors';
import { RecentMap } from '../../common/recent';
import type { Rule } from '../../model/rule';
import { ErrorReply, textOf } from '../../protocol/resp';
import { Failure } from '../failure';
import { withProgress } from '../output/progress';
import {
  algorithmOf,
  byLimiter,
  type FoundKey,
  type FoundLimiter,
  isPossible,
  KINDS,
  limiterKey,
  patternFor,
  readKey,
} from './key-names';
import { errorOf, type Primary, type Session, withRedis } from './session';

const PAGE_KEYS = 1000;
/** SCAN repeats keys when the table shrinks under it, and those come from the last buckets that it read. */
const REMEMBERED_KEYS = 20_000;

const isChosen = ({ options: { algorithm } }: Session, rule: Rule) =>
  !algorithm || algorithm === algorithmOf(rule);

interface Page {
  next: string;
  keys: Uint8Array[];
}

async function readPage(session: Session, primary: Primary, cursor: string, pattern: string): Promise<Page> {
  const remedy =
    'Searching needs SCAN, which an ACL grants with +scan and some proxies lack. ' +
    'With --name and --window, inspect, unblock, reset, block and top --denied need none.';
  const { reply, server } = await session
    .ask(['SCAN', cursor, 'MATCH', pattern, 'COUNT', `${PAGE_KEYS}`], primary)
    .catch((thrown) => {
      // A proxy may hang up on a command that it does not know.
      const mayLackScan = cursor === '0' && !session.connection.isCluster;
      throw mayLackScan ? new Failure(`${messageOf(errorOf(thrown))}\n${remedy}`) : thrown;
    });
  if (reply instanceof ErrorReply) {
    throw new Failure(`${session.connection.refusal(server, reply.message).error.message}\n${remedy}`);
  }
  const [next, keys] = reply as [Uint8Array, Uint8Array[]];
  return { next: textOf(next), keys };
}

/** Visits the keys that end like the pattern `ending`, of the limiters that the options choose. */
export function scan(session: Session, ending: string, visit: (keys: FoundKey[]) => unknown): Promise<void> {
  const { prefix, options } = session;
  const pattern = patternFor(prefix, options.name) + ending;
  const seen = new RecentMap<true>(REMEMBERED_KEYS);

  function isWanted(key: FoundKey | undefined): key is FoundKey {
    if (
      !key ||
      key.name !== (options.name ?? key.name) ||
      key.longestMs !== (options.window ?? key.longestMs) ||
      !isChosen(session, key.rule)
    )
      return false;
    const text = limiterKey(key) + key.ending;
    if (seen.get(text)) return false;
    seen.set(text, true);
    return true;
  }

  return withProgress('Scanning keys: about', undefined, async (advance) => {
    let pages = 0;
    for (const primary of session.primaries) {
      let page: Page | undefined = await readPage(session, primary, '0', pattern);
      while (page) {
        const { next, keys }: Page = page;
        // Redis finds the next page while this one is visited.
        [page] = await Promise.all([
          next === '0' ? undefined : readPage(session, primary, next, pattern),
          visit(keys.map((key) => readKey(prefix, key)).filter(isWanted)),
        ]);
        advance(++pages * PAGE_KEYS);
      }
    }
  });
}

/** The limiters with a key that ends like the pattern, or those that the options may name in full. */
export async function findLimiters(session: Session, ending: string): Promise<FoundLimiter[]> {
  const { name, window } = session.options;
  if (name !== undefined && window !== undefined)
    return Object.values(KINDS)
      .map((rule) => ({ rule, name, longestMs: window }))
      .filter((limiter) => isChosen(session, limiter.rule) && isPossible(limiter));
  const found = new Map<string, FoundLimiter>();
  await scan(session, ending, (keys) => {
    for (const key of keys) found.set(limiterKey(key), key);
  });
  return [...found.values()].sort(byLimiter);
}

/** The limiters with keys, also where a name and a window spare the search. Undefined if Redis cannot be searched. */
export async function searchAnyway({ options }: Session): Promise<FoundLimiter[] | undefined> {
  const { window, ...byName } = options;
  // Another timeout gives the search a connection of its own, since a proxy may hang up on SCAN.
  const searching = withRedis({ ...byName, timeout: options.timeout + 1 }, (own) => findLimiters(own, ''));
  return (await searching.catch(() => undefined))?.filter(({ longestMs }) => longestMs === window);
}

/** For a message that nothing was found. */
export function describeSearch({ prefix, options: { name, window } }: Session): string {
  const parts = [`the prefix ${JSON.stringify(prefix)}`];
  if (name !== undefined) parts.push(`the name ${JSON.stringify(name)}`);
  if (window !== undefined) parts.push(`a window of ${window / 1000} s`);
  return `with ${parts.join(' and ')}`;
}
