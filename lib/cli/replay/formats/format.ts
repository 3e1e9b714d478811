/** Why a line is left out. It is returned, not thrown: a file may have millions. */
export class Unreadable {
  readonly reason: string;

  constructor(reason: string) {
    this.reason = reason;
  }
}

export interface Field<Row> {
  readonly name: string;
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
  readonly name: 'access log' | 'JSON Lines' | 'CSV';
  readonly fields: readonly Field<Row>[];
  readonly defaultId?: string;
  /** How many lines come before the header. */
  readonly titleLines?: number;
  parser(onRow: RowHandler<Row>): LineParser;
}

export const isBlank = (line: string) => line.trim() === '';

/** For a format with exactly one row a line. */
export function lineParser<Row>(
  parse: (line: string) => Row | Unreadable,
  onRow: RowHandler<Row>,
): LineParser {
  return {
    push(line, lineNumber) {
      const trimmed = line.trim();
      if (trimmed !== '') onRow(parse(trimmed), line, lineNumber);
    },
  };
}
