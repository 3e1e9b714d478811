// From files to requests.

import { MAX_UNITS } from '../../common/input';
import { Failure } from '../failure';
import { type Advance, withProgress } from '../output/progress';
import { grouped, quoted, shortened, withoutPasswords } from '../output/text';
import { cachedAddressKey } from './addresses';
import { type ColumnOptions, type Columns, chooseColumns, namedIn } from './columns';
import { type CostOptions, readCost } from './cost';
import { detectFormat } from './formats/detect';
import { isBlank, type LineParser, Unreadable } from './formats/format';
import { countLines, linesOf, nameOf, Size } from './source';
import { type TimeOptions, TimeReader } from './time';
import { Traffic } from './traffic';

export interface ReadOptions extends ColumnOptions, TimeOptions, CostOptions {
  readonly ipv6Subnet?: number;
}

/** How a file was understood. */
export interface Input extends Record<keyof Columns, string[]> {
  readonly file: string;
  readonly format: string;
  readonly titleLines: number;
  assumedUtc: boolean;
}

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
const TOO_COSTLY = new Unreadable('its cost is over 10^12');

/** Gives a function that adds a row to the traffic, or says why it cannot. */
function rowReader(traffic: Traffic, columns: Columns, times: TimeReader, options: ReadOptions) {
  const fold = cachedAddressKey(options.ipv6Subnet);
  return (row: unknown): Unreadable | undefined => {
    const time = times.read(
      columns.time.length === 1
        ? columns.time[0].read(row)
        : columns.time.map(({ read }) => read(row)).join(' '),
    );
    if (time instanceof Unreadable) return time;

    let id = '';
    for (const field of columns.id) {
      const part = (field.readExactly ?? field.read)(row);
      if (part === '') return new Unreadable(`it has no ${quoted(field.name)}`);
      // Ids that differ only in the bytes that were lost would share a count.
      if (part.includes('\ufffd')) return new Unreadable(`its ${quoted(field.name)} is not UTF-8 text`);
      id = id === '' ? fold(part) : `${id} | ${fold(part)}`;
    }

    let cost = columns.cost.length === 0 ? 1 : 0;
    for (const field of columns.cost) {
      const part = readCost(field.read(row), field.name, options);
      if (part instanceof Unreadable) return part;
      cost += part;
    }
    if (cost > MAX_UNITS) return TOO_COSTLY;
    traffic.add(time, id, cost);
    return undefined;
  };
}

function openParser(
  reading: Reading,
  file: string,
  sample: string[],
  options: ReadOptions,
): LineParser | undefined {
  const format = detectFormat(file, sample, namedIn(options));
  if (!format) return undefined;
  const columns = chooseColumns(file, format, sample, options);
  const [time, id, cost] = [columns.time, columns.id, columns.cost].map((fields) =>
    fields.map(({ name }) => name),
  );
  const input = {
    file,
    format: format.name,
    time,
    id,
    cost,
    titleLines: format.titleLines ?? 0,
    assumedUtc: false,
  };
  reading.inputs.push(input);

  const times = new TimeReader(options);
  const addRow = rowReader(reading.traffic, columns, times, options);
  const parser = format.parser((row, text, line) => {
    try {
      const problem = row instanceof Unreadable ? row : addRow(row);
      input.assumedUtc = times.assumedUtc;
      if (!problem) return;
      reading.skipped++;
      reading.firstSkipped ??= {
        file,
        line,
        reason: problem.reason,
        text: shortened(withoutPasswords(text.slice(0, 10 * SHOWN_LENGTH)), SHOWN_LENGTH),
      };
    } catch (error) {
      if (error instanceof Failure) error.message = `line ${grouped(line)} of ${file}: ${error.message}`;
      throw error;
    }
  });
  for (const [index, line] of sample.entries()) parser.push(line, index + 1);
  return parser;
}

async function readFile(reading: Reading, file: string, size: Size, options: ReadOptions, advance: Advance) {
  const sample: string[] = [];
  const open = () => openParser(reading, nameOf(file), sample, options);
  let parser: LineParser | undefined;
  let [lineNumber, sampledLines, sampledCharacters] = [0, 0, 0];
  for await (const lines of linesOf(file, size)) {
    for (const line of lines) {
      lineNumber++;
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
    }
    advance(size.lines);
  }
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
