// The most input that replay takes.

import { stat } from 'node:fs/promises';
import { Failure } from '../failure';
import { type Advance, withProgress } from '../output/progress';
import { grouped } from '../output/text';
import { bytesOf, cannotRead, STANDARD_INPUT } from './bytes';

export const MAX_LINES = 20_000_000;
export const MAX_LINE_LENGTH = 1_000_000;
const MAX_BYTES = 8e9;
const CHUNK_BYTES = 1024 * 1024;
const LINE_FEED = 0x0a;

export function tooLarge(what: string): Failure {
  return new Failure(`the input has more than ${what}, the most that replay takes. Replay a shorter period.`);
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

async function countFileLines(file: string, size: Size, advance: Advance): Promise<void> {
  for await (const chunk of bytesOf(file, CHUNK_BYTES)) {
    let lines = 0;
    for (let at = chunk.indexOf(LINE_FEED); at >= 0; at = chunk.indexOf(LINE_FEED, at + 1)) lines++;
    // The line is too long, or ends in another character. Leave it to `readLines`, which can tell which.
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
