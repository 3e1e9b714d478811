// The W3C extended format. A #Fields line names the columns of the lines that follow it, up to the next one.

import { isForwardedName } from '../names';
import { type Format, given, lineParser, Unreadable } from './format';

interface Row {
  readonly cells: readonly string[];
  readonly places: ReadonlyMap<string, number>;
}

const FIELDS_LINE = /^#Fields:\s*/i;
const CELL = /"(?:[^"]|"")*"(?!\S)|\S+/g;
const NO_FIELDS_YET = new Unreadable('it comes before any #Fields line');
const DIRECTIVE = new Unreadable('it is a directive');

const namesIn = (line: string) => (FIELDS_LINE.test(line) ? line.replace(FIELDS_LINE, '').split(/\s+/) : []);
const unquoted = (cell = '') => (cell.startsWith('"') && cell.endsWith('"') ? cell.slice(1, -1) : cell);

function cellsOf(line: string): string[] {
  return line.includes('\t') ? line.split('\t') : (line.match(CELL) ?? []);
}

function lineReader(): (line: string) => Row | Unreadable {
  let names: string[] = [];
  let places = new Map<string, number>();
  return (line) => {
    if (FIELDS_LINE.test(line)) {
      names = namesIn(line);
      places = new Map(names.map((name, place) => [name, place]));
      places.set('forwarded', names.findIndex(isForwardedName));
    }
    if (line.startsWith('#')) return DIRECTIVE;
    if (names.length === 0) return NO_FIELDS_YET;
    const cells = cellsOf(line);
    return cells.length === names.length
      ? { cells, places }
      : new Unreadable(`it has ${cells.length} values for ${names.length} fields`);
  };
}

export function w3c(sample: readonly string[]): Format<Row> {
  // The forwarded list has a name of ours too, since its column may first appear after the sample.
  const names = new Set([...sample.flatMap(namesIn), 'forwarded']);
  return {
    name: 'W3C log',
    holds: 'requests',
    fields: Array.from(names, (name) => ({
      name,
      read: ({ cells, places }) => given(unquoted(cells[places.get(name) ?? -1])),
    })),
    parser: (onRow) =>
      lineParser(lineReader(), (row, line, lineNumber) => row === DIRECTIVE || onRow(row, line, lineNumber)),
  };
}
