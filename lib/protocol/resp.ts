// RESP2 as JavaScript values, for the app's own client and for commands that decide nothing.

import { fromUtf8, toUtf8 } from '../common/utf8';

export class ErrorReply {
  constructor(readonly message: string) {}
}

export type Reply = Uint8Array | number | null | ErrorReply | Reply[];
export type Word = string | Uint8Array;

const [ARRAY, BULK, INTEGER, ERROR, SIMPLE, CR, LF] = [0x2a, 0x24, 0x3a, 0x2d, 0x2b, 0x0d, 0x0a];

export function textOf(reply: Reply | undefined): string {
  return reply instanceof ErrorReply
    ? reply.message
    : ArrayBuffer.isView(reply)
      ? fromUtf8(reply)
      : `${reply}`;
}

/** The values in a row. A command is an array of words. */
export function encodeAll(values: readonly unknown[]): Uint8Array {
  let bytes = new Uint8Array(1024);
  let end = 0;

  function reserve(length: number): void {
    if (end + length <= bytes.length) return;
    const written = bytes;
    bytes = new Uint8Array(4 * (end + length));
    bytes.set(written);
  }
  function header(kind: number, number: number): void {
    const digits = `${number}`;
    reserve(digits.length + 3);
    bytes[end++] = kind;
    for (let index = 0; index < digits.length; index++) bytes[end++] = digits.charCodeAt(index);
    endLine();
  }
  function line(content: Uint8Array): void {
    reserve(content.length + 2);
    bytes.set(content, end);
    end += content.length;
    endLine();
  }
  function endLine(): void {
    bytes[end++] = CR;
    bytes[end++] = LF;
  }
  function write(value: unknown): void {
    if (ArrayBuffer.isView(value)) {
      header(BULK, value.byteLength);
      line(value as Uint8Array);
    } else if (Array.isArray(value)) {
      header(ARRAY, value.length);
      for (const item of value) write(item);
    } else if (typeof value === 'string') write(toUtf8(value));
    else if (value instanceof ErrorReply) line(toUtf8(`-${value.message.replace(/[\r\n]/g, ' ')}`));
    else if (typeof value === 'number') header(INTEGER, value);
    else header(BULK, -1);
  }

  for (const value of values) write(value);
  return bytes.subarray(0, end);
}

/** Reads whole values that stand in a row. `readString` gets where each string lies, and by default gives a view. */
export function decodeAll(
  bytes: Uint8Array,
  readString: (from: number, to: number) => unknown = (from, to) => bytes.subarray(from, to),
): Reply[] {
  let at = 0;

  function read(): Reply {
    const kind = bytes[at];
    const from = at + 1;
    let to = from;
    while (to < bytes.length && bytes[to] !== CR) to++;
    at = to + 2;
    if (kind === SIMPLE) return bytes.subarray(from, to);
    if (kind === ERROR) return new ErrorReply(fromUtf8(bytes.subarray(from, to)));
    const isNegative = bytes[from] === ERROR;
    let number = 0;
    for (let digit = isNegative ? from + 1 : from; digit < to; digit++)
      number = 10 * number + bytes[digit] - 0x30;
    if (kind === INTEGER) return isNegative ? -number : number;
    if (isNegative) return null;
    if (kind === BULK) {
      at += number + 2;
      return readString(to + 2, at - 2) as Reply;
    }
    const items = [];
    while (items.length < number) items.push(read());
    return items;
  }

  const values = [];
  while (at < bytes.length) values.push(read());
  return values;
}
