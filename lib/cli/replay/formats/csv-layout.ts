// Finds a table's separator and its header, which may lie below a title.

import { isTimeName } from '../names';
import { looksLikeTime } from '../time';
import { type Layout, splitter } from './csv';
import { isBlank } from './format';
import { bestFirst, type Scored } from './scores';

const DELIMITERS = [',', ';', '\t', '|'];
const LINES_TO_SEARCH = 200;
/** As many as a spreadsheet has. */
const MAX_COLUMNS = 16_384;

type Candidate = Layout & Scored;

function usualWidth(rows: readonly string[][]): number {
  const counts = new Map<number, number>();
  for (const { length } of rows) if (length > 0) counts.set(length, (counts.get(length) ?? 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1] || b[0] - a[0])[0]?.[0] ?? 0;
}

function candidates(
  lines: readonly string[],
  delimiter: string,
  wanted: (name: string) => boolean,
): Candidate[] {
  const split = splitter(delimiter);
  const rows = lines
    .map((line) => split(line))
    .map((cells) =>
      Array.isArray(cells) && cells.length <= MAX_COLUMNS && !cells.every(isBlank)
        ? cells.map((cell) => cell.trim())
        : [],
    );
  const width = usualWidth(rows);
  const hasTime = rows.map((cells) =>
    cells.some((cell, index) => looksLikeTime(cell) || looksLikeTime(`${cell} ${cells[index + 1]}`)),
  );
  const firstData = hasTime.findIndex((has, index) => has && rows[index].length === width);

  const found = rows.flatMap((names, index) => {
    const isNamed = names.some((name) => wanted(name) || isTimeName(name));
    const isAboveData = index < firstData && names.length >= width;
    const isFirstFull = firstData < 0 && width > 1 && names.length === width;
    if (hasTime[index] || names.length === 0 || !(isNamed || isAboveData || isFirstFull)) return [];
    const filled = names.filter(Boolean).length;
    // On a tie, the line nearest to the data wins, since a title comes before the header.
    const nearness = index < firstData ? index : -index;
    const scores = [
      Number(isNamed),
      Number(firstData >= 0),
      1,
      Number(names.length >= width),
      filled,
      nearness,
    ];
    return [{ delimiter, names, headerLine: index + 1, scores }];
  });
  if (firstData < 0) return found;
  const numbers = Array.from({ length: width }, (_, index) => String(index + 1));
  return [...found, { delimiter, names: numbers, headerLine: 0, scores: [0, 1, 0, 1, width, 0] }];
}

/** `wanted` says whether the options name a column. */
export function findLayout(sample: readonly string[], wanted: (name: string) => boolean): Layout | undefined {
  const start = sample.findIndex((line) => !isBlank(line));
  const lines = sample.slice(0, start + LINES_TO_SEARCH);
  return DELIMITERS.flatMap((delimiter) => candidates(lines, delimiter, wanted)).sort(bestFirst)[0];
}
