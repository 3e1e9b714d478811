// What Redis's error replies mean. Redis 6.2 wraps a script's errors in more text, so codes are searched for.

import { RateLimiterError } from '../../common/errors';
import { StoreFailure } from '../failure';

/** Redis gives these errors only before a call's first write. */
const NOTHING_RAN =
  /\b(OOM|READONLY|LOADING|BUSY|CLUSTERDOWN|MISCONF|NOREPLICAS|TRYAGAIN|NOSCRIPT|CROSSSLOT) |^NOPERM /;
/** Servers word a refused command in many ways. A script asks for the time first, so that is the likely one. */
const MAY_FORBID_TIME =
  /'(time|pttl|persist)'|\bTIME\b|^(?!NOPERM).*([Nn]ot allowed|[Nn]ot supported|[Uu]nsupported|[Uu]nknown (\w+ )?command|can't run this command)/;

export const isUnknownScript = (text: string) => text.startsWith('NOSCRIPT');
export const isCrossSlot = (text: string) => /\bCROSSSLOT\b/.test(text);
export const isSlotMoving = (text: string) => text.startsWith('TRYAGAIN');
export const isForbidden = (text: string) => text.startsWith('NOPERM');
export const isDemotion = (text: string) => text.includes('READONLY ');
export const mayForbidTime = (text: string) => MAY_FORBID_TIME.test(text);

/** Redis's time, if a quota's calls were refused since they had the boundaries of another period. */
export const timeOfMiss = (text: string) =>
  text.startsWith('CALENDAR ') ? Number(text.slice(9)) : undefined;

export function refusal(server: string, text: string): StoreFailure {
  const isOneKey = /WRONGTYPE|^DAMAGED/.test(text);
  // An unknown command's error repeats its arguments.
  const cause = text.split(', with args beginning')[0].replace(/[.?]+$/, '');
  const remedy = text.startsWith('DAMAGED') ? '; reset(id) removes it' : '';
  const error = new RateLimiterError(
    isOneKey ? 'WRONG_TYPE' : 'STORE_REFUSED',
    `Redis at ${server}: ${cause}${remedy}`,
  );
  return new StoreFailure(error, !NOTHING_RAN.test(text), !isOneKey);
}
