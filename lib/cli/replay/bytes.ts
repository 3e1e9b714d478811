// The unzipped bytes of a file or of standard input.

import { createReadStream } from 'node:fs';
import { pipeline, Readable } from 'node:stream';
import { getSystemErrorMap } from 'node:util';
import { createGunzip } from 'node:zlib';
import { Failure } from '../failure';
import { escaped } from '../output/text';

export const STANDARD_INPUT = '-';
const GZIP_MAGIC = Buffer.from([0x1f, 0x8b]);

export const nameOf = (file: string) => (file === STANDARD_INPUT ? 'standard input' : escaped(file));

export function cannotRead(file: string, error: unknown): Failure {
  const { code, errno = 0, message } = error as NodeJS.ErrnoException;
  const cause = code?.startsWith('Z_')
    ? `its gzip data is damaged or cut short (${message})`
    : (getSystemErrorMap().get(errno)?.[1] ?? message);
  return new Failure(`cannot read ${nameOf(file)}: ${cause}`);
}

export async function* bytesOf(file: string, chunkBytes: number): AsyncGenerator<Buffer> {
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
