// One format inside another: the outer one has a field whose text is a line of the inner one.

import { quoted } from '../../output/text';
import { type Field, type Format, NOT_PICKED, Unreadable } from './format';

interface Row {
  readonly outer: unknown;
  readonly inner: unknown;
}

export interface Wrapper {
  readonly name: string;
  readonly format: Format;
  readonly message: Field;
  /** Whether `--where` lets a row of the wrapper through. */
  isPicked(row: unknown): boolean;
}

function fieldOf(side: keyof Row, field: Field): Field<Row> {
  const { read, readExactly = read } = field;
  return { ...field, read: (row) => read(row[side]), readExactly: (row) => readExactly(row[side]) };
}

export function wrapped({ name, format: outer, message, isPicked }: Wrapper, inner: Format): Format<Row> {
  const outerFields = outer.fields.filter((field) => field !== message);
  const taken = new Set(outerFields.map((field) => field.name));
  const renamed = (field: Field) =>
    taken.has(field.name) ? { ownName: field.name, ...field, name: `${message.name}.${field.name}` } : field;
  const wrappers = [name, ...(inner.wrappers ?? [])];
  const noMessage = new Unreadable(`it has no ${quoted(message.name)}`);
  return {
    name: inner.name,
    holds: inner.holds,
    wrappers,
    fields: [
      ...inner.fields.map((field) => fieldOf('inner', renamed(field))),
      ...outerFields.map((field) => fieldOf('outer', { ...field, layer: wrappers.length })),
    ],
    parser(onRow) {
      let outerRow: unknown;
      const innerParser = inner.parser((row, line, lineNumber) =>
        onRow(row instanceof Unreadable ? row : { outer: outerRow, inner: row }, line, lineNumber),
      );
      return outer.parser((row, line, lineNumber) => {
        if (row instanceof Unreadable) return onRow(row, line, lineNumber);
        if (!isPicked(row)) return onRow(NOT_PICKED, line, lineNumber);
        const text = message.read(row);
        if (text === '') return onRow(noMessage, line, lineNumber);
        outerRow = row;
        innerParser.push(text, lineNumber);
      });
    },
  };
}
