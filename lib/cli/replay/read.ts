// From files to requests.

import { Failure } from '../failure';
import { type Advance, withProgress } from '../output/progress';
import { grouped, shortened, withoutPasswords } from '../output/text';
import { nameOf } from './bytes';
import { chooseColumns } from './columns';
import { detectFormat, type FormatOptions } from './formats/detect';
import { isBlank, type LineParser, NOT_PICKED, sampleOf, Unreadable } from './formats/format';
import { type Input, inputOf } from './input';
import { type RowOptions, rowReader } from './rows';
import { countLines, Size } from './size';
import { readLines } from './source';
import { TimeReader } from './time';
import { Traffic } from './traffic';

export interface ReadOptions extends FormatOptions, RowOptions {}

export interface Skips {
  skipped: number;
  firstSkipped: { file: string; line: number; reason: string; text: string } | null;
}

export interface Reading extends Skips {
  readonly traffic: Traffic;
  readonly inputs: Input[];
}

/** The start of a file, from which its format and columns are found. */
const SAMPLE = { lines: 1000, characters: 2_000_000 };
const SHOWN_LENGTH = 200;

function openParser(
  reading: Reading,
  file: string,
  sample: string[],
  options: ReadOptions,
): LineParser | undefined {
  const format = detectFormat(file, sample, options);
  if (!format) return undefined;
  const columns = chooseColumns(file, sampleOf(format, sample), options);
  const { isPicked, requestRule } = columns;
  const times = new TimeReader(options);
  const addRow = rowReader(reading.traffic, columns, times, options);
  const take = (row: unknown) =>
    isPicked(row) && (requestRule?.isRequest(row) ?? true) ? addRow(row) : NOT_PICKED;

  let leftOut = 0;
  const parser = format.parser((row, text, line) => {
    try {
      const problem = row instanceof Unreadable ? row : take(row);
      if (problem === NOT_PICKED) leftOut++;
      else if (problem) skip(reading, { file, line, reason: problem.reason, text });
    } catch (error) {
      if (error instanceof Failure) error.message = `line ${grouped(line)} of ${file}: ${error.message}`;
      throw error;
    }
  });
  for (const [index, line] of sample.entries()) parser.push(line, index + 1);
  return {
    push: (line, lineNumber) => parser.push(line, lineNumber),
    end() {
      parser.end?.();
      reading.inputs.push(inputOf(file, format, columns, { assumedUtc: times.assumedUtc, leftOut }));
    },
  };
}

function skip(skips: Skips, line: NonNullable<Skips['firstSkipped']>): void {
  skips.skipped++;
  skips.firstSkipped ??= {
    ...line,
    text: shortened(withoutPasswords(line.text.slice(0, 10 * SHOWN_LENGTH)), SHOWN_LENGTH),
  };
}

async function readFile(reading: Reading, file: string, size: Size, options: ReadOptions, advance: Advance) {
  const sample: string[] = [];
  const open = () => openParser(reading, nameOf(file), sample, options);
  let parser: LineParser | undefined;
  let [sampledLines, sampledCharacters] = [0, 0];
  await readLines(file, size, advance, (line, lineNumber) => {
    if (parser) {
      parser.push(line, lineNumber);
    } else if (isBlank(line)) {
      sample.push('');
      if (sample.length > 100 * SAMPLE.lines) parser = open() ?? refuseBlank(file);
    } else {
      sample.push(line);
      sampledCharacters += line.length;
      if (++sampledLines === SAMPLE.lines || sampledCharacters > SAMPLE.characters) parser = open();
    }
  });
  (parser ?? open())?.end?.();
}

function refuseBlank(file: string): never {
  throw new Failure(`${nameOf(file)} starts with more than ${grouped(100 * SAMPLE.lines)} empty lines`);
}

export async function readTraffic(files: readonly string[], options: ReadOptions): Promise<Reading> {
  const total = await countLines(files);
  const traffic = new Traffic(options.cost !== undefined);
  const reading: Reading = { traffic, inputs: [], skipped: 0, firstSkipped: null };
  const size = new Size();
  await withProgress('Reading lines', total, async (advance) => {
    for (const file of files) await readFile(reading, file, size, options, advance);
  });
  return reading;
}
