import { stripVTControlCharacters } from 'node:util';

/** Why a line is left out. It is returned, not thrown: a file may have millions. */
export class Unreadable {
  readonly reason: string;

  constructor(reason: string) {
    this.reason = reason;
  }
}

/** Stands for a line that `--where` rules out before its message is read. */
export const NOT_PICKED = new Unreadable('it does not match --where');

export interface Field<Row = unknown> {
  readonly name: string;
  /** Its name in its own format, if a wrapper has a field of that name too. */
  readonly ownName?: string;
  /** 1 if it belongs to the innermost wrapper, 2 for the next, and so on. The line's own fields have none. */
  readonly layer?: number;
  /** Empty where the row has none. */
  read(row: Row): string;
  /** Like `read`, but keeps every digit of a long number. Only formats whose `read` may round have it. */
  readExactly?(row: Row): string;
}

export type RowHandler<Row> = (row: Row | Unreadable, line: string, lineNumber: number) => void;

export interface LineParser {
  push(line: string, lineNumber: number): void;
  end?(): void;
}

export interface Format<Row = unknown> {
  readonly name: string;
  /** Every row of a server's log is a request. Events may be anything that a program logs. */
  readonly holds: 'requests' | 'events' | 'table rows';
  readonly fields: readonly Field<Row>[];
  /** What is wrapped round each line, outermost first. */
  readonly wrappers?: readonly string[];
  /** How many lines come before the header. */
  readonly titleLines?: number;
  parser(onRow: RowHandler<Row>): LineParser;
}

/** A format, with the rows that it reads from the start of a file. */
export interface Sample {
  readonly format: Format;
  readonly rows: readonly unknown[];
}

/** The source of a pattern for the text between two quotes, in which a backslash escapes. */
export const IN_QUOTES = String.raw`[^"\\]*(?:\\.[^"\\]*)*`;

export const isBlank = (line: string) => line.trim() === '';

/** Servers write a dash for a value that they do not have. */
export const given = (text: string | undefined) =>
  text === undefined || text === '-' || text === '""' ? '' : text;

export const valuesOf = (field: Field, rows: readonly unknown[]) => rows.map(field.read).filter(Boolean);

export function sampleOf(format: Format, lines: readonly string[]): Sample {
  const rows: unknown[] = [];
  const parser = format.parser((row) => row instanceof Unreadable || rows.push(row));
  for (const [index, line] of lines.entries()) parser.push(line, index + 1);
  parser.end?.();
  return { format, rows };
}

/** A line without its colours, and the space around it. */
export const plain = (line: string) => (line.includes('\x1b') ? stripVTControlCharacters(line) : line).trim();

/** For a format with exactly one row a line. */
export function lineParser<Row>(
  parse: (line: string) => Row | Unreadable,
  onRow: RowHandler<Row>,
): LineParser {
  return {
    push(line, lineNumber) {
      const trimmed = plain(line);
      if (trimmed !== '') onRow(parse(trimmed), line, lineNumber);
    },
  };
}
