// Which fields give a request's time, id and cost.

import { Failure, MISUSED } from '../failure';
import { quoted } from '../output/text';
import { type Field, type Format, Unreadable } from './formats/format';
import { looksLikeTime } from './time';

export interface ColumnOptions {
  readonly time?: string[];
  readonly id?: string[];
  readonly cost?: string[];
}

export type Columns = Record<keyof ColumnOptions, Field<unknown>[]>;

const TIME_NAME = /^(time|timestamp|ts|date|datetime|timelocal|timeiso8601|eventtime)(utc|ms)?$/;
const HINT_OF_TIME = /time|date|epoch|created|start|[_ ]at$|^t$|^\d+$/i;
const NAMES_TO_LIST = 40;

/** A name without its case, spaces and punctuation. */
const bareName = (name: string) => name.toLowerCase().replace(/[^\p{L}\p{N}]/gu, '');

export const isTimeName = (name: string) => TIME_NAME.test(bareName(name));

export function namedIn({ time = [], id = [], cost = [] }: ColumnOptions): (name: string) => boolean {
  const names = [...time, ...id, ...cost].flatMap((text) => [text, ...text.split(',')]).map(bareName);
  // Ignore numbers: they name the columns of a table with no header, and may also be values.
  return (name) => /\D/.test(bareName(name)) && names.includes(bareName(name));
}

function listed(fields: readonly Field<unknown>[]): string {
  if (fields.length === 0) return 'no columns';
  const names = fields.slice(0, NAMES_TO_LIST).map(({ name }) => quoted(name));
  return (
    names.join(', ') + (fields.length > NAMES_TO_LIST ? ` and ${fields.length - NAMES_TO_LIST} more` : '')
  );
}

function findFields(file: string, fields: Format['fields'], option: string, text: string): Field<unknown>[] {
  const exact = fields.filter(({ name }) => name === text.trim());
  if (exact.length === 0 && text.includes(',')) {
    return text.split(',').flatMap((part) => findFields(file, fields, option, part));
  }
  const found = exact.length > 0 ? exact : fields.filter(({ name }) => bareName(name) === bareName(text));
  if (found.length === 1) return found;
  const problem = found.length === 0 ? 'no column' : `${found.length} columns called`;
  throw new Failure(
    `${file} has ${problem} ${quoted(text)} for ${option}. It has ${listed(fields)}.`,
    MISUSED,
  );
}

function detectTimeFields(file: string, format: Format, sample: readonly string[]): Field<unknown>[] {
  const rows: unknown[] = [];
  const parser = format.parser((row) => row instanceof Unreadable || rows.push(row));
  for (const [index, line] of sample.entries()) parser.push(line, index + 1);
  parser.end?.();
  const timed = format.fields.filter((field) => {
    const values = rows.map(field.read).filter(Boolean);
    return values.length > 0 && 2 * values.filter(looksLikeTime).length >= values.length;
  });
  const named = format.fields.filter(({ name }) => isTimeName(name));
  const both = named.filter((field) => timed.includes(field));
  if (both.length === 1) return both;
  const dateAndTime = ['date', 'time'].flatMap((part) => named.filter(({ name }) => bareName(name) === part));
  if (both.length === 0 && dateAndTime.length === 2) return dateAndTime;

  const possible = [...new Set([...named, ...timed])];
  if (possible.length === 1) {
    const [{ name, read }] = possible;
    // A column of large numbers may as well hold ids or sizes.
    const isNumbers = rows.some((row) => /^\d+$/.test(read(row)));
    if (named.length === 1 || !isNumbers || HINT_OF_TIME.test(name)) return possible;
  }
  const problem =
    possible.length > 0
      ? `${file} may have its times in ${listed(possible)}. Choose with --time.`
      : `found no column of times in ${file}. Name one with --time. It has ${listed(format.fields)}.`;
  throw new Failure(problem, MISUSED);
}

export function chooseColumns(
  file: string,
  format: Format,
  sample: readonly string[],
  options: ColumnOptions,
): Columns {
  const find = (option: string, texts: readonly string[] = []) =>
    texts.flatMap((text) => findFields(file, format.fields, option, text));
  return {
    time: options.time ? find('--time', options.time) : detectTimeFields(file, format, sample),
    id: find('--id', options.id ?? (format.defaultId ? [format.defaultId] : [])),
    cost: find('--cost', options.cost),
  };
}
