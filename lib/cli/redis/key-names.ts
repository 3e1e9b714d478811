// From keys back to limiters and ids. `lib/protocol/keys.ts` goes the other way.

import { Keys } from '../../protocol/keys';
import { log } from '../../rules/log';

const MAX_WINDOW_MS = 366 * 24 * 3_600_000;
/** Any id with a brace is hashed. */
export const HASHED_ID = '{';

/** Limiters that share counts are one. */
export interface FoundLimiter {
  readonly name: string;
  readonly windowMs: number;
}

export interface FoundKey extends FoundLimiter {
  /** What follows the window: `:` and an id, `#` and a hash, or `!` and the name of something that is no log. */
  readonly ending: string;
}

const decoder = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });

export function keysOf(prefix: string, { name, windowMs }: FoundLimiter, hash = (_: string) => ''): Keys {
  return new Keys({ rule: log, prefix, name, longestMs: windowMs }, hash);
}

export const keyOf = (prefix: string, key: FoundKey) => keysOf(prefix, key).keyspace + key.ending;
export const isLog = ({ ending }: FoundKey) => !ending.startsWith('!');
export const isDenials = ({ ending }: FoundKey) => ending.startsWith('!denials:');
export const idOf = ({ ending }: FoundKey) => (ending.startsWith(':') ? ending.slice(1) : ending);
export const limiterKey = ({ name, windowMs }: FoundLimiter) => `${windowMs} ${name}`;

export function byLimiter(a: FoundLimiter, b: FoundLimiter): number {
  return a.name === b.name ? a.windowMs - b.windowMs : a.name < b.name ? -1 : 1;
}

/** How the keys of an id may end. A hash as the commands and `topDenied` show it stands for its id. */
export function endingsOf(id: string, hash: (text: string) => string): string[] {
  const keys = keysOf('', { name: 'any', windowMs: 1 }, hash);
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
  const match = /^v1:([^:]+):([1-9]\d*)([:!].*|#[\w-]{43})$/s.exec(key.slice(prefix.length));
  if (!match) return undefined;
  const name = match[1].replace(/%u([\da-f]{4})|%([\da-f]{2})/g, (_, long, short) =>
    String.fromCharCode(Number.parseInt(long ?? short, 16)),
  );
  const found = { name, windowMs: Number(match[2]), ending: match[3] };
  return found.windowMs <= MAX_WINDOW_MS && keyOf(prefix, found) === key ? found : undefined;
}

export const literalPattern = (text: string) => text.replace(/[*?[\]\\]/g, '\\$&');

/** A pattern for SCAN that covers the keys of one name, or of all. */
export function patternFor(prefix: string, name: string | undefined): string {
  if (name === undefined) return `${literalPattern(prefix)}v1:*`;
  return `${literalPattern(keysOf(prefix, { name, windowMs: 1 }).keyspace.slice(0, -1))}*`;
}
