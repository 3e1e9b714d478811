// Which fields hold the time, when the options do not say.

import { type Field, type Sample, valuesOf } from './formats/format';
import { isTimeName, ownName } from './names';
import { looksLikeTime } from './time';

const HINT_OF_TIME = /time|date|epoch|created|start|logged|[_ ]at$|^t$|^\d+$/i;

export interface TimeColumns {
  readonly chosen?: Field[];
  /** What to choose from, if none was chosen. */
  readonly possible: Field[];
}

export function holdsTimes(field: Field, rows: readonly unknown[]): boolean {
  const values = valuesOf(field, rows);
  return values.length > 0 && 2 * values.filter(looksLikeTime).length >= values.length;
}

/** A date and a time of day may be in two fields. */
export function joined(fields: readonly Field[]): Field {
  if (fields.length === 1) return fields[0];
  return { name: 'time', read: (row) => fields.map(({ read }) => read(row)).join(' ') };
}

function timesAmong(fields: readonly Field[], rows: readonly unknown[]): TimeColumns {
  const timed = fields.filter((field) => holdsTimes(field, rows));
  const named = fields.filter((field) => isTimeName(ownName(field)) && rows.some(field.read));
  const possible = [...new Set([...named, ...timed])];
  const both = named.filter((field) => timed.includes(field));
  if (both.length === 1) return { chosen: both, possible };
  const dateAndTime = ['date', 'time'].flatMap((part) => named.filter((field) => ownName(field) === part));
  if (both.length === 0 && dateAndTime.length === 2) return { chosen: dateAndTime, possible };

  if (timed.length === 0) {
    const neighbours = fields.slice(1).map((field, index) => [fields[index], field]);
    const pairs = neighbours.filter((pair) => holdsTimes(joined(pair), rows));
    if (pairs.length === 1) return { chosen: pairs[0], possible };
  }
  if (possible.length !== 1) return { possible };
  const [{ name, read }] = possible;
  // A column of large numbers may as well hold ids or sizes.
  const isNumbers = rows.some((row) => /^\d+$/.test(read(row)));
  return named.length === 1 || !isNumbers || HINT_OF_TIME.test(name)
    ? { chosen: possible, possible }
    : { possible };
}

/** The innermost time that can be read, since a wrapper's is that of a later moment. */
export function findTimeColumns({ format: { fields }, rows }: Sample): TimeColumns {
  const layers = [...new Set([undefined, ...fields.map(({ layer }) => layer)])];
  const found = layers.map((layer) =>
    timesAmong(
      fields.filter((field) => field.layer === layer),
      rows,
    ),
  );
  return found.find(({ chosen }) => chosen && holdsTimes(joined(chosen), rows)) ?? found[0];
}
