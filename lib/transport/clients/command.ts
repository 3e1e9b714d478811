// Script commands in the form that clients take.

import { misuse } from '../../common/errors';

/** Clients write a string several times faster than a Buffer, so ASCII goes as that. */
export type Argument = string | Buffer;

/** EVAL or EVALSHA, the script, the number of keys, at least one key, and arguments. */
export type Command = Argument[];

export const FIRST_KEY = 3;

const [CR, ZERO] = [0x0d, 0x30];

/** Reads RESP commands that stand in a row. */
export function readCommands(resp: Uint8Array): Command[] {
  const bytes = Buffer.from(resp.buffer, resp.byteOffset, resp.length);
  const text = bytes.toString('latin1');
  let at = 0;

  function readLength(): number {
    let length = 0;
    while (resp[++at] !== CR) length = 10 * length + resp[at] - ZERO;
    at += 2;
    return length;
  }
  function readArgument(): Argument {
    const length = readLength();
    const from = at;
    const to = at + length;
    let bits = 0;
    for (let index = from; index < to; index++) bits |= resp[index];
    at = to + 2;
    return bits < 0x80 ? text.slice(from, to) : bytes.subarray(from, to);
  }

  const commands = [];
  while (at < resp.length) {
    const command = [];
    for (let left = readLength(); left > 0; left--) command.push(readArgument());
    commands.push(command);
  }
  return commands;
}

/** A client's `keyPrefix` as text, which is what a limiter's own prefix is joined to. */
export function readKeyPrefix(prefix: Argument | null | undefined): string {
  const text = `${prefix ?? ''}`;
  if (Buffer.isBuffer(prefix) && !prefix.equals(Buffer.from(text)))
    throw misuse("the client's keyPrefix is not UTF-8; pass a client whose prefix is text");
  return text;
}
