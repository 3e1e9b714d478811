import { invalid } from '../../common/errors';
import type { Fields } from '../../common/input';
import { MAX_SECONDS } from '../../common/input';
import type { Hash } from '../../model/receipt';
import { newToken } from '../../model/receipt';
import type { Once } from '../../model/request';
import { RESEND_MS } from '../../model/request';

/** A key may be a number, as a payment's id often is. */
function readKey(given: unknown): string {
  const isNumber = typeof given === 'bigint' || Number.isSafeInteger(given);
  if (isNumber || (typeof given === 'string' && given !== '')) return `${given}`;
  throw invalid('key', given, "a string that names the grant, such as its payment's id");
}

/** The marker of a grant. One with a key is remembered for as long as its credits last. */
export function grantMarker(options: Fields, hash: Hash): Once {
  // A key that is given as undefined must fail, or a webhook that is delivered twice would grant twice.
  if (!('key' in options)) return { token: newToken(), ms: RESEND_MS, isFromHit: false, kind: 'retry' };
  const token = `grant:${hash(readKey(options.key))}`;
  return { token, ms: 1000 * MAX_SECONDS, isFromHit: false, kind: 'receipt' };
}
