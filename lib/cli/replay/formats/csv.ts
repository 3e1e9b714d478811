// Papa Parse gets lines in chunks. A chunk that does not parse as one row per line is read again line by line,
// so that a stray quote spoils only its own line.

import { type ParseResult, Parser } from 'papaparse';
import { MAX_LINE_LENGTH } from '../size';
import { type Format, isBlank, type LineParser, type RowHandler, Unreadable } from './format';

const CHUNK = { lines: 256, characters: 64_000 };
const BAD_QUOTES = new Unreadable('its quotes do not match');
const OPEN_QUOTE = new Unreadable('a quote is never closed');

export interface Layout {
  readonly delimiter: string;
  readonly names: readonly string[];
  /** 0 if there is no header. */
  readonly headerLine: number;
}

/** As people type it: "a", "b". */
const spaceBeforeQuoteFor = (delimiter: string) => new RegExp(`(^|[\n${delimiter}]) +"`, 'g');

export function splitter(delimiter: string): (text: string) => string[] | Unreadable {
  const parser = new Parser({ delimiter, newline: '\n' });
  const spaceBeforeQuote = spaceBeforeQuoteFor(delimiter);
  const split = (text: string) => {
    const { data, errors }: ParseResult<string[]> = parser.parse(text, 0, false);
    if (errors.length === 0) return data[0] ?? [];
    return errors.some(({ code }) => code === 'InvalidQuotes') ? BAD_QUOTES : OPEN_QUOTE;
  };
  return (line) => {
    const text = line.startsWith('\ufeff') ? line.slice(1) : line;

    const cells = split(text);
    const isSpaced = text.includes(' "') && Array.isArray(cells) && cells.some((cell) => /^ +"/.test(cell));
    return isSpaced ? split(text.replace(spaceBeforeQuote, '$1"')) : cells;
  };
}

class CsvParser implements LineParser {
  readonly #layout: Layout;
  readonly #onRow: RowHandler<string[]>;
  readonly #split: ReturnType<typeof splitter>;
  readonly #chunkParser: Parser;
  readonly #spaceBeforeQuote: RegExp;
  #chunk: string[] = [];
  #chunkLength = 0;
  #lastLine = 0;
  /** The lines of a row whose quoted cell is still open. */
  #openRow: string[] = [];
  #openRowLength = 0;
  #openRowLine = 0;

  constructor(layout: Layout, onRow: RowHandler<string[]>) {
    this.#layout = layout;
    this.#onRow = onRow;
    this.#split = splitter(layout.delimiter);
    this.#chunkParser = new Parser({ delimiter: layout.delimiter, newline: '\n', fastMode: false });
    this.#spaceBeforeQuote = spaceBeforeQuoteFor(layout.delimiter);
  }

  push(line: string, lineNumber: number): void {
    if (lineNumber <= this.#layout.headerLine) return;
    this.#chunk.push(line);
    this.#chunkLength += line.length;
    this.#lastLine = lineNumber;
    if (this.#chunk.length === CHUNK.lines || this.#chunkLength > CHUNK.characters) this.#readChunk();
  }

  end(): void {
    this.#readChunk();
    this.#giveUpRow();
  }

  #readChunk(): void {
    const lines = this.#chunk;
    [this.#chunk, this.#chunkLength] = [[], 0];
    const rows = this.#openRow.length === 0 ? this.#plainRows(lines) : undefined;
    const first = this.#lastLine - lines.length + 1;
    for (let index = 0; index < lines.length; index++) {
      if (rows) this.#emit(rows[index], lines[index], first + index);
      else this.#readLine(lines[index], first + index);
    }
  }

  #plainRows(lines: readonly string[]): string[][] | undefined {
    const text = lines.join('\n');
    if (text.includes('\ufeff') || (text.includes(' "') && text.search(this.#spaceBeforeQuote) >= 0))
      return undefined;
    const { data, errors }: ParseResult<string[]> = this.#chunkParser.parse(text, 0, false);
    return errors.length === 0 && data.length === lines.length ? data : undefined;
  }

  #readLine(line: string, lineNumber: number): void {
    if (this.#openRow.length > 0) {
      this.#continueRow(line);
      return;
    }
    const cells = this.#split(line);
    if (cells === OPEN_QUOTE)
      [this.#openRow, this.#openRowLength, this.#openRowLine] = [[line], line.length, lineNumber];
    else this.#emit(cells, line, lineNumber);
  }

  /** Lines that never made a row together are read one by one. */
  #giveUpRow(): void {
    for (const [index, line] of this.#openRow.splice(0).entries()) {
      this.#emit(this.#split(line), line, this.#openRowLine + index);
    }
  }

  #continueRow(line: string): void {
    this.#openRow.push(line);
    this.#openRowLength += line.length + 1;
    const rest = line.includes('"') ? this.#split(`"${line}`) : OPEN_QUOTE;
    if (rest === OPEN_QUOTE && this.#openRowLength <= MAX_LINE_LENGTH) return;
    if (rest instanceof Unreadable) {
      this.#giveUpRow();
      return;
    }
    const text = this.#openRow.splice(0).join('\n');
    this.#emit(this.#split(text), text, this.#openRowLine);
  }

  #emit(cells: string[] | Unreadable, line: string, lineNumber: number): void {
    const { names } = this.#layout;
    let row = cells;
    if (!(cells instanceof Unreadable)) {
      // Files that were joined repeat their header.
      if (cells.every(isBlank) || names.every((name, index) => name === cells[index]?.trim())) return;
      if (cells.length > names.length && !cells.slice(names.length).every(isBlank)) {
        row = new Unreadable(`it has ${cells.length} cells for ${names.length} columns`);
      }
    }
    this.#onRow(row, line, lineNumber);
  }
}

export function csv(layout: Layout): Format<string[]> {
  return {
    name: 'CSV',
    holds: 'table rows',
    titleLines: Math.max(0, layout.headerLine - 1),
    fields: layout.names.map((name, index) => ({
      name: name || String(index + 1),
      read: (cells) => cells[index]?.trim() ?? '',
    })),
    parser: (onRow) => new CsvParser(layout, onRow),
  };
}
