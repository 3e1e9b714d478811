// The lines that --where picks.

import { InvalidArgumentError } from 'commander';
import type { Field } from './formats/format';
import { bareName } from './names';

export interface Condition {
  readonly column: string;
  readonly value: string;
}

/** For each field, the values that it may have. */
export type Conditions = ReadonlyMap<Field, readonly string[]>;

export function addCondition(text: string, earlier: Condition[] = []): Condition[] {
  const equals = text.indexOf('=');
  if (equals < 1) throw new InvalidArgumentError('Give a column and a value, such as method=POST.');
  return [...earlier, { column: text.slice(0, equals).trim(), value: text.slice(equals + 1).trim() }];
}

/** A name matches exactly if it can, and otherwise whatever its case, spaces and punctuation. */
export function fieldsCalled(fields: readonly Field[], text: string): Field[] {
  const exact = fields.filter(({ name }) => name === text.trim());
  return exact.length > 0 ? exact : fields.filter(({ name }) => bareName(name) === bareName(text));
}

/** Leaves out conditions on other fields. */
export function conditionsOn(fields: readonly Field[], where: readonly Condition[] = []): Conditions {
  const conditions = new Map<Field, string[]>();
  for (const { column, value } of where) {
    const [field] = fieldsCalled(fields, column);
    if (field) conditions.set(field, [...(conditions.get(field) ?? []), value]);
  }
  return conditions;
}

export function matcher(conditions: Conditions): (row: unknown) => boolean {
  const entries = [...conditions];
  return (row) =>
    entries.every(([{ read, readExactly = read }, values]) => values.includes(readExactly(row)));
}
