// From a row to its requests.

import { MAX_UNITS } from '../../common/input';
import { grouped, quoted } from '../output/text';
import { cachedAddressKey } from './addresses';
import type { Columns } from './columns';
import { type CostOptions, readCost } from './cost';
import { type Field, Unreadable } from './formats/format';
import { clientIfList, clientIn } from './forwarded';
import { isForwardedName, ownName } from './names';
import { MAX_LINES, tooLarge } from './size';
import type { TimeReader } from './time';
import { joined } from './time-columns';
import type { Traffic } from './traffic';

export interface RowOptions extends CostOptions {
  readonly ipv6Subnet?: number;
}

const TOO_COSTLY = new Unreadable('its cost is over 10^12');

function idReader(fields: readonly Field[], options: RowOptions): (row: unknown) => string | Unreadable {
  const fold = cachedAddressKey(options.ipv6Subnet);
  const parts = fields.map((field) => ({
    name: field.name,
    read: field.readExactly ?? field.read,
    clientOf: isForwardedName(ownName(field)) ? clientIn : clientIfList,
  }));
  return (row) => {
    let id = '';
    for (const { name, read, clientOf } of parts) {
      const part = clientOf(read(row));
      if (part === '') return new Unreadable(`it has no ${quoted(name)}`);
      // Ids that differ only in the bytes that were lost would share a count.
      if (part.includes('\ufffd')) return new Unreadable(`its ${quoted(name)} is not UTF-8 text`);
      id = id === '' ? fold(part) : `${id} | ${fold(part)}`;
    }
    return id;
  };
}

/** The column that says how many requests a row is. Naming it as the cost keeps each row in one piece. */
export function countToSpread({ totals, cost }: Columns): Field | undefined {
  return totals?.count && !cost.includes(totals.count) ? totals.count : undefined;
}

/** Gives a function that adds a row to the traffic, or says why it cannot. */
export function rowReader(traffic: Traffic, columns: Columns, times: TimeReader, options: RowOptions) {
  const timeField = joined(columns.time);
  const readId = idReader(columns.id, options);
  const countField = countToSpread(columns);
  const periodMs = columns.totals?.periodMs ?? 0;

  return (row: unknown): Unreadable | undefined => {
    const time = times.read(timeField.read(row));
    if (time instanceof Unreadable) return time;
    const id = readId(row);
    if (id instanceof Unreadable) return id;

    let cost = columns.cost.length === 0 ? 1 : 0;
    for (const field of columns.cost) {
      const part = readCost(field.read(row), field.name, options);
      if (part instanceof Unreadable) return part;
      cost += part;
    }
    if (cost > MAX_UNITS) return TOO_COSTLY;

    const count = countField ? readCost(countField.read(row), countField.name, options) : 1;
    if (count instanceof Unreadable) return count;
    if (traffic.length + count > MAX_LINES) throw tooLarge(`${grouped(MAX_LINES)} requests`);
    // A total's requests are spread evenly over its period, and share its cost.
    for (let index = 0; index < count; index++) {
      const share = Math.floor(cost / count) + (index < cost % count ? 1 : 0);
      traffic.add(time + Math.floor((index * periodMs) / count), id, share);
    }
    return undefined;
  };
}
