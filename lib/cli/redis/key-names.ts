// From keys back to limiters and ids. `lib/protocol/keys.ts` goes the other way.

import { MAX_SECONDS } from '../../common/input';
import type { Naming } from '../../model/policy';
import type { Rule } from '../../model/rule';
import { Keys } from '../../protocol/keys';
import { ALGORITHMS } from '../../rules/algorithms';
import { log } from '../../rules/log';
import { escapeName } from '../../rules/names';

/** Any id with a brace is hashed. */
export const HASHED_ID = '{';

/** Limiters that share counts are one. */
export type FoundLimiter = Omit<Naming, 'prefix'>;

export interface FoundKey extends FoundLimiter {
  /** What follows the window: `:` and an id, `#` and a hash, or `!` and the name of something that is no id's. */
  readonly ending: string;
}

const decoder = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });

/** By the start of its keys, the rule that reads them. */
const FORMATS = new Map(
  Object.values(ALGORITHMS)
    .reverse()
    .map((rule) => [rule.keyspace('', '', 1).split(':')[0], rule]),
);
export const RULES = [...FORMATS.values()];

/** A counter's keys are a log's. */
export const algorithmOf = (rule: Rule) => Object.entries(ALGORITHMS).find((entry) => entry[1] === rule)?.[0];
/** Output names the algorithm only where it is not the default. */
export const shownAlgorithm = ({ rule }: FoundLimiter) => (rule === log ? undefined : algorithmOf(rule));
export const shownName = (limiter: FoundLimiter) =>
  limiter.rule === log ? limiter.name : `${limiter.name} [${shownAlgorithm(limiter)}]`;

export function keysOf(prefix: string, limiter: FoundLimiter, hash = (_: string) => ''): Keys {
  return new Keys({ ...limiter, prefix }, hash);
}

export const keyOf = (prefix: string, key: FoundKey) =>
  key.rule.keyspace(prefix, key.name, key.longestMs) + key.ending;
export const isAccount = ({ ending }: FoundKey) => !ending.startsWith('!');
export const isDenials = ({ ending }: FoundKey) => ending.startsWith('!denials:');
export const idOf = ({ ending }: FoundKey) => (ending.startsWith(':') ? ending.slice(1) : ending);
export const limiterKey = ({ rule, name, longestMs }: FoundLimiter) => `${rule.number} ${longestMs} ${name}`;

export function byLimiter(a: FoundLimiter, b: FoundLimiter): number {
  return a.name === b.name
    ? a.longestMs - b.longestMs || a.rule.number - b.rule.number
    : a.name < b.name
      ? -1
      : 1;
}

/** How the keys of an id may end. A hash as the commands and `topDenied` show it stands for its id. */
export function endingsOf(id: string, hash: (text: string) => string): string[] {
  const keys = keysOf('', { rule: log, name: 'any', longestMs: 1 }, hash);
  const ending = decoder.decode(keys.of(id)).slice(keys.keyspace.length);
  const shownHash = /(?:^|…)(#[\w-]{43})$/.exec(id)?.[1];
  return shownHash ? [shownHash, ending] : [ending];
}

/** Undefined for a key that no limiter would make. */
export function readKey(prefix: string, bytes: Uint8Array): FoundKey | undefined {
  let key: string;
  try {
    key = decoder.decode(bytes);
  } catch {
    return undefined;
  }
  const match = /^(\w+):([^:]+):([1-9]\d*)([:!].*|#[\w-]{43})$/s.exec(key.slice(prefix.length));
  const rule = match && FORMATS.get(match[1]);
  if (!rule) return undefined;
  const name = match[2].replace(/%u([\da-f]{4})|%([\da-f]{2})/g, (_, long, short) =>
    String.fromCharCode(Number.parseInt(long ?? short, 16)),
  );
  const found = { rule, name, longestMs: Number(match[3]), ending: match[4] };
  return found.longestMs <= 1000 * MAX_SECONDS && keyOf(prefix, found) === key ? found : undefined;
}

export const literalPattern = (text: string) => text.replace(/[*?[\]\\]/g, '\\$&');

/** A pattern for SCAN that covers the keys of one name, or of all. */
export function patternFor(prefix: string, name: string | undefined): string {
  return `${literalPattern(prefix)}??:${name === undefined ? '' : `${literalPattern(escapeName(name))}:`}*`;
}
