// A file or standard input as lines of text.

import { pipeline } from 'node:stream/promises';
import split from 'split2';
import { Failure } from '../failure';
import type { Advance } from '../output/progress';
import { grouped } from '../output/text';
import { bytesOf, nameOf } from './bytes';
import { MAX_LINE_LENGTH, type Size } from './size';

const CHUNK_BYTES = 64 * 1024;
/** A return at the end of a chunk waits, since a line feed may follow it. */
const LINE_END = /\n|\r\n|\r(?!$)/;
const SPLIT2_OVERFLOW = 'maximum buffer reached';

/** A line is a substring, which keeps its whole chunk in memory. */
export async function readLines(
  file: string,
  size: Size,
  advance: Advance,
  onLine: (line: string, lineNumber: number) => void,
): Promise<void> {
  let count = 0;
  const tooLong = () =>
    new Failure(
      `line ${grouped(count + 1)} of ${nameOf(file)} is longer than ${grouped(MAX_LINE_LENGTH)} characters. ` +
        'replay needs text with one request a line.',
    );
  async function* measuredBytes() {
    for await (const chunk of bytesOf(file, CHUNK_BYTES)) {
      size.add(chunk.length, 0);
      advance(size.lines);
      yield chunk;
    }
  }
  function takeLine(line: string): void {
    // split2 limits only a line that is still unfinished.
    if (line.length > MAX_LINE_LENGTH) throw tooLong();
    size.add(0, 1);
    onLine(line, ++count);
  }
  try {
    await pipeline(measuredBytes, split(LINE_END, takeLine, { maxLength: MAX_LINE_LENGTH }).resume());
  } catch (error) {
    throw (error as Error).message === SPLIT2_OVERFLOW ? tooLong() : error;
  }
}
