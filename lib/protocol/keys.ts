// Redis keys. docs/internals/storage.md explains their form, which stored data depends on.

import { toUtf8 } from '../common/utf8';
import { keyspaceOf, type Naming } from '../model/policy';

const MAX_ID_BYTES = 256;
const MAX_FOREIGN_ID_LENGTH = 65_536;
const OPEN_BRACE = 0x7b;
/** UTF-8 never has these bytes. In a foreign key they mark an id that is not UTF-8, and a hashed one. */
const [NOT_UTF8, HASHED] = [0xff, 0xfe];

export function utf16(text: string): Uint8Array {
  const units = new Uint16Array(text.length);
  for (let index = 0; index < text.length; index++) units[index] = text.charCodeAt(index);
  return new Uint8Array(units.buffer);
}

export class Keys {
  readonly prefix: string;
  /** What all keys of this limiter, and of those that share its counts, start with. */
  readonly keyspace: string;
  readonly #isForeign: boolean;
  readonly #start: Uint8Array;
  readonly #hash: (text: string) => string;

  constructor(naming: Naming, hash: (text: string) => string) {
    this.prefix = naming.prefix;
    this.keyspace = keyspaceOf(naming);
    this.#isForeign = naming.rule.hasForeignKeys;
    this.#start = toUtf8(this.#isForeign ? this.keyspace : `${this.keyspace}:`);
    this.#hash = hash;
  }

  /** A key of this limiter's that belongs to no id. */
  auxiliaryKey(name: string): Uint8Array {
    return toUtf8(`${this.keyspace}!${name}`);
  }

  of(id: string): Uint8Array {
    const bytes = new Uint8Array(this.sizeFor(id));
    return bytes.subarray(0, this.write(bytes, 0, id));
  }

  /** The most bytes that the id's key can take. */
  sizeFor(id: string): number {
    return (
      this.#start.length +
      (this.#isForeign ? 3 * Math.min(id.length, MAX_FOREIGN_ID_LENGTH) + 1 : MAX_ID_BYTES)
    );
  }

  /** Writes the id's key at `at`, and returns where it ends. */
  write(bytes: Uint8Array, at: number, id: string): number {
    bytes.set(this.#start, at);
    const from = at + this.#start.length;
    if (id.length > MAX_ID_BYTES) return this.#writeAny(bytes, from, id);
    // Copying a short ASCII id here is several times faster than the encoder.
    for (let index = 0; index < id.length; index++) {
      const code = id.charCodeAt(index);
      if (code > 0x7f || code === OPEN_BRACE) return this.#writeAny(bytes, from, id);
      bytes[from + index] = code;
    }
    return from + id.length;
  }

  #writeAny(bytes: Uint8Array, from: number, id: string): number {
    const put = (at: number, part: ArrayLike<number>) => {
      bytes.set(part, at);
      return at + part.length;
    };
    if (this.#isForeign) {
      if (id.length > MAX_FOREIGN_ID_LENGTH) return put(put(from, [HASHED]), toUtf8(this.#hash(id)));
      return id.isWellFormed() ? put(from, toUtf8(id)) : put(put(from, [NOT_UTF8]), utf16(id));
    }
    const plain = id.length <= MAX_ID_BYTES && id.isWellFormed() && !id.includes('{') && toUtf8(id);
    if (plain && plain.length <= MAX_ID_BYTES) return put(from, plain);
    // The # replaces the colon, so that no id can spell a hashed one.
    return put(from - 1, toUtf8(`#${this.#hash(id)}`));
  }
}
