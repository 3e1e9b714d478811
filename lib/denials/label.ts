import { toUtf8 } from '../common/utf8';

const MAX_BYTES = 256;
const SHOWN_CHARACTERS = 64;

/** Most ids are their own label. A long or ill-formed id becomes its start, `…#` and the hash from its Redis key. */
export function labelOf(id: string, hash: (text: string) => string): string {
  const fits = 3 * id.length <= MAX_BYTES || (id.length <= MAX_BYTES && toUtf8(id).length <= MAX_BYTES);
  return fits && id.isWellFormed() ? id : `${id.slice(0, SHOWN_CHARACTERS).toWellFormed()}…#${hash(id)}`;
}
