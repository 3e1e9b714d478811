// Script commands in the form that clients take.

import { misuse } from '../../common/errors';
import { decodeAll } from '../../protocol/resp';

/** Clients write a string several times faster than a Buffer, so ASCII goes as that. */
export type Argument = string | Buffer;

/** EVAL or EVALSHA, the script, the number of keys, at least one key, and arguments. */
export type Command = Argument[];

export const FIRST_KEY = 3;

/** Reads RESP commands that stand in a row. */
export function readCommands(resp: Uint8Array): Command[] {
  const bytes = Buffer.from(resp.buffer, resp.byteOffset, resp.length);
  const text = bytes.toString('latin1');
  const readArgument = (from: number, to: number): Argument => {
    let bits = 0;
    for (let index = from; index < to; index++) bits |= resp[index];
    return bits < 0x80 ? text.slice(from, to) : bytes.subarray(from, to);
  };
  return decodeAll(resp, readArgument) as Command[];
}

/** A client's `keyPrefix` as text, which is what a limiter's own prefix is joined to. */
export function readKeyPrefix(prefix: Argument | null | undefined): string {
  const text = `${prefix ?? ''}`;
  if (Buffer.isBuffer(prefix) && !prefix.equals(Buffer.from(text)))
    throw misuse("the client's keyPrefix is not UTF-8; pass a client whose prefix is text");
  return text;
}
