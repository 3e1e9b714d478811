import { type Field, type Format, lineParser, Unreadable } from './format';

interface Row {
  readonly value: unknown;
  readonly line: string;
}

const MAX_DEPTH = 8;
const MAX_FIELDS = 10_000;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|(-?\d[\d.e+-]*)/gi;
const NOT_AN_OBJECT = new Unreadable('it is not a JSON object');

const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null;

function parse(text: string): Row | Unreadable {
  // Lines that were cut from an array end in a comma.
  const line = text.endsWith(',') ? text.slice(0, -1) : text;
  if (!line.startsWith('{') || !line.endsWith('}')) return NOT_AN_OBJECT;
  try {
    return { value: JSON.parse(line), line };
  } catch {
    return NOT_AN_OBJECT;
  }
}

function valueAt(root: unknown, path: readonly string[]): unknown {
  let value = root;
  for (const key of path) value = isObject(value) ? value[key] : undefined;
  return value;
}

/** As Go's servers log a header. */
const isListOfText = (value: unknown): value is string[] =>
  Array.isArray(value) && typeof value[0] === 'string';

function textOf(value: unknown): string {
  if (typeof value === 'string') return value.trim();
  if (isListOfText(value)) return value.filter((item) => typeof item === 'string').join(', ');
  return typeof value === 'number' || typeof value === 'boolean' ? String(value) : '';
}

function fieldAt(path: readonly string[]): Field<Row> {
  // Some loggers write { "a.b": 1 } where others write { "a": { "b": 1 } }.
  const name = path.join('.');
  const nested = name.split('.');
  const find = (root: unknown) => valueAt(root, path) ?? valueAt(root, nested) ?? valueAt(root, [name]);
  return {
    name,
    read: (row) => textOf(find(row.value)),
    readExactly(row) {
      const value = find(row.value);
      if (typeof value !== 'number' || Number.isSafeInteger(value)) return textOf(value);
      const numbersAsText = row.line.replace(STRING_OR_NUMBER, (all, number) =>
        number ? `"${number}"` : all,
      );
      return textOf(find(JSON.parse(numbersAsText)));
    },
  };
}

export function jsonLines(sample: readonly string[]): Format<Row> {
  const paths = new Map<string, string[]>();
  const visit = (value: unknown, path: string[]) => {
    if (paths.size === MAX_FIELDS || path.length > MAX_DEPTH) return;
    if (!isObject(value) || isListOfText(value)) paths.set(path.join('.'), path);
    if (isObject(value)) for (const key of Object.keys(value)) visit(value[key], [...path, key]);
  };
  for (const line of sample) {
    const row = parse(line.trim());
    if (!(row instanceof Unreadable)) visit(row.value, []);
  }
  return {
    name: 'JSON Lines',
    holds: 'events',
    fields: Array.from(paths.values(), fieldAt),
    parser: (onRow) => lineParser(parse, onRow),
  };
}
