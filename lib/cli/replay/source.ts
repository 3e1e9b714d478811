// A file or standard input as lines of text, within the sizes that replay takes.

import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { pipeline, Readable } from 'node:stream';
import { StringDecoder } from 'node:string_decoder';
import { getSystemErrorMap } from 'node:util';
import { createGunzip } from 'node:zlib';
import { Failure } from '../failure';
import { type Advance, withProgress } from '../output/progress';
import { escaped, grouped } from '../output/text';

export const STANDARD_INPUT = '-';
export const MAX_LINES = 20_000_000;
export const MAX_LINE_LENGTH = 1_000_000;
const MAX_BYTES = 8e9;
const CHUNK_BYTES = 64 * 1024;
const LINE_FEED = 0x0a;
const GZIP_MAGIC = Buffer.from([0x1f, 0x8b]);

export const nameOf = (file: string) => (file === STANDARD_INPUT ? 'standard input' : escaped(file));

export function tooLarge(what: string): Failure {
  return new Failure(`the input has more than ${what}, the most that replay takes. Replay a shorter period.`);
}

function tooLong(file: string, line: number): Failure {
  return new Failure(
    `line ${grouped(line)} of ${nameOf(file)} is longer than ${grouped(MAX_LINE_LENGTH)} characters. ` +
      'replay needs text with one request a line.',
  );
}

function cannotRead(file: string, error: unknown): Failure {
  if (error instanceof Failure) return error;
  const { code, errno = 0, message } = error as NodeJS.ErrnoException;
  const cause = code?.startsWith('Z_')
    ? `its gzip data is damaged or cut short (${message})`
    : (getSystemErrorMap().get(errno)?.[1] ?? message);
  return new Failure(`cannot read ${nameOf(file)}: ${cause}`);
}

/** The unzipped size of all input so far. It throws once that is too large. */
export class Size {
  bytes = 0;
  lines = 0;

  add(bytes: number, lines: number): void {
    this.bytes += bytes;
    this.lines += lines;
    if (this.bytes > MAX_BYTES) throw tooLarge(`${MAX_BYTES / 1e9} GB of text`);
    if (this.lines > MAX_LINES) throw tooLarge(`${grouped(MAX_LINES)} lines`);
  }
}

async function* unzipped(file: string, chunkBytes: number): AsyncGenerator<Buffer> {
  const stream =
    file === STANDARD_INPUT ? process.stdin : createReadStream(file, { highWaterMark: chunkBytes });
  try {
    const rest: AsyncIterableIterator<Buffer> = stream[Symbol.asyncIterator]();
    let head = Buffer.alloc(0);
    while (head.length < GZIP_MAGIC.length) {
      const { done, value } = await rest.next();
      if (done) break;
      head = Buffer.concat([head, value]);
    }
    const whole = (async function* () {
      yield head;
      yield* rest;
    })();
    const isGzip = head.subarray(0, GZIP_MAGIC.length).equals(GZIP_MAGIC);
    // An error reaches this loop through the last stream, so the callback has nothing to do.
    yield* isGzip ? pipeline(Readable.from(whole), createGunzip({ chunkSize: chunkBytes }), () => {}) : whole;
  } catch (error) {
    throw cannotRead(file, error);
  } finally {
    stream.destroy();
  }
}

async function countFileLines(file: string, size: Size, advance: Advance): Promise<void> {
  for await (const chunk of unzipped(file, 16 * CHUNK_BYTES)) {
    let lines = 0;
    for (let at = chunk.indexOf(LINE_FEED); at >= 0; at = chunk.indexOf(LINE_FEED, at + 1)) lines++;
    // The line is too long, or ends in another character. Leave it to `linesOf`, which can tell which.
    if (lines === 0 && chunk.length > MAX_LINE_LENGTH) return;
    size.add(chunk.length, lines);
    advance(size.lines);
  }
}

/**
 * Counts lines, which is many times quicker than reading them, so that too much is refused early.
 * A pipe cannot be read twice, and leaves the total unknown.
 */
export function countLines(files: readonly string[]): Promise<number | undefined> {
  return withProgress('Counting lines', undefined, async (advance) => {
    const size = new Size();
    let isKnown = true;
    for (const file of files) {
      const found =
        file === STANDARD_INPUT
          ? undefined
          : await stat(file).catch((error) => Promise.reject(cannotRead(file, error)));
      if (found?.isFile() && !file.startsWith('/dev/')) await countFileLines(file, size, advance);
      else isKnown = false;
    }
    return isKnown ? size.lines : undefined;
  });
}

/** Yields each chunk's lines, without their ends. A line is a substring, which keeps its whole chunk in memory. */
export async function* linesOf(file: string, size: Size): AsyncGenerator<string[]> {
  const decoder = new StringDecoder('utf8');
  let [unfinished, count, endedInReturn] = ['', 0, false];
  for await (const chunk of unzipped(file, CHUNK_BYTES)) {
    let text = decoder.write(chunk);
    if (endedInReturn && text.startsWith('\n')) text = text.slice(1);
    endedInReturn = text.endsWith('\r');
    const lines = text.split(text.includes('\r') ? /\r\n?|\n/ : '\n');
    lines[0] = unfinished + lines[0];
    if (lines[0].length > MAX_LINE_LENGTH) throw tooLong(file, count + 1);
    unfinished = lines.pop() as string;
    count += lines.length;
    size.add(chunk.length, lines.length);
    yield lines;
  }
  unfinished += decoder.end();
  size.add(0, unfinished === '' ? 0 : 1);
  if (unfinished !== '') yield [unfinished];
}
