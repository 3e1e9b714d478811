// From keys back to limiters and ids. `lib/protocol/keys.ts` goes the other way.

import { MAX_SECONDS } from '../../common/input';
import type { Naming } from '../../model/policy';
import type { Rule } from '../../model/rule';
import { Keys } from '../../protocol/keys';
import { bucket } from '../../rules/bucket';
import { log } from '../../rules/log';
import { escapeName } from '../../rules/names';
import { permits } from '../../rules/permits';
import { PERIODS } from '../../rules/quota/calendar';
import { quota } from '../../rules/quota/rule';
import { exactSpan } from '../output/text';

export const SHOWN_HASH = /(?:^|…)(#[\w-]{43})$/;
/** Any id with a brace is hashed. */
export const HASHED_ID = '{';

/** Limiters that share counts are one. */
export type FoundLimiter = Omit<Naming, 'prefix'>;

export interface FoundKey extends FoundLimiter {
  /** What follows the window: `:` and an id, `#` and a hash, or `!` and the name of something that is no id's. */
  readonly ending: string;
}

const KEY_WITH_WINDOW = /^\w+:([^:]+):([1-9]\d*)([:!].*|#[\w-]{43})$/s;
const KEY_OF_PERMITS = /^\w+:([^:]+)()(:.*|#[\w-]{43})$/s;

const decoder = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });

/** The rules whose keys can be told apart, by the name that `--algorithm` takes. A counter's keys are a log's. */
export const KINDS = { log, bucket, quota, permits };
/** By the start of its keys, the rule that reads them. */
const FORMATS = new Map(Object.values(KINDS).map((rule) => [rule.keyspace('', '', 1).split(':')[0], rule]));

export const algorithmOf = (rule: Rule) => Object.entries(KINDS).find((entry) => entry[1] === rule)?.[0];
/** Output names the algorithm only where it is not the default. */
export const shownAlgorithm = ({ rule }: FoundLimiter) => (rule === log ? undefined : algorithmOf(rule));
export const shownName = (limiter: FoundLimiter) =>
  limiter.rule === log ? limiter.name : `${limiter.name} [${shownAlgorithm(limiter)}]`;

export const periodOf = ({ rule, longestMs }: FoundLimiter) =>
  rule === quota ? Object.entries(PERIODS).find(([, ms]) => ms === longestMs)?.[0] : undefined;
export const shownWindow = (limiter: FoundLimiter) =>
  limiter.rule === permits ? '-' : (periodOf(limiter) ?? exactSpan(limiter.longestMs));
/** Whether a limiter of that rule can have that window. Permits have none, which is 0 here. */
export const isPossible = (limiter: FoundLimiter) =>
  limiter.rule === quota
    ? periodOf(limiter) !== undefined
    : (limiter.rule === permits) === (limiter.longestMs === 0) && limiter.longestMs <= 1000 * MAX_SECONDS;

export function keysOf(prefix: string, limiter: FoundLimiter, hash = (_: string) => ''): Keys {
  return new Keys({ ...limiter, prefix }, hash);
}

export const keyOf = (prefix: string, key: FoundKey) =>
  key.rule.keyspace(prefix, key.name, key.longestMs) + key.ending;
export const isAccount = ({ ending }: FoundKey) => !ending.startsWith('!');
export const isDenials = ({ ending }: FoundKey) => ending.startsWith('!denials:');
export const isOverrides = ({ ending }: FoundKey) => ending === '!overrides';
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
  const shownHash = SHOWN_HASH.exec(id)?.[1];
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
  const rest = key.slice(prefix.length);
  const rule = FORMATS.get(rest.slice(0, 2));
  const match = (rule === permits ? KEY_OF_PERMITS : KEY_WITH_WINDOW).exec(rest);
  if (!rule || !match) return undefined;
  const name = match[1].replace(/%u([\da-f]{4})|%([\da-f]{2})/g, (_, long, short) =>
    String.fromCharCode(Number.parseInt(long ?? short, 16)),
  );
  const found = { rule, name, longestMs: Number(match[2]), ending: match[3] };
  return isPossible(found) && keyOf(prefix, found) === key ? found : undefined;
}

export const literalPattern = (text: string) => text.replace(/[*?[\]\\]/g, '\\$&');

/** A pattern for SCAN that covers the keys of all names, or of those that start like one. */
export function patternFor(prefix: string, name: string | undefined): string {
  return `${literalPattern(prefix)}??:${name === undefined ? '' : literalPattern(escapeName(name))}*`;
}
