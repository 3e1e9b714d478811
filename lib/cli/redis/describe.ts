// Accounts as JSON and as the columns of a table.

import type { Column } from '../output/table';
import { exactSpan, roughSpan } from '../output/text';
import type { Account } from './accounts';
import { shownAlgorithm, shownName } from './key-names';

const iso = (time: number | undefined) => (time === undefined ? null : new Date(time).toISOString());

export function asJson({ key, id, count, oldest, newest, blockedUntil, fault }: Account) {
  return {
    name: key.name,
    algorithm: shownAlgorithm(key),
    id,
    count,
    windowInSeconds: key.longestMs / 1000,
    oldestHit: iso(oldest),
    newestHit: iso(newest),
    blockedUntil: iso(blockedUntil),
    ...(fault && { fault }),
  };
}

function age(time: number | undefined, now: number): string {
  if (time === undefined) return '-';
  // A counter accounts a hit at the end of its slice.
  return time >= now ? 'now' : `${roughSpan(now - time)} ago`;
}

export const ACCOUNT_COLUMNS: readonly Column<Account>[] = [
  { title: 'Limiter', cell: ({ key }) => shownName(key) },
  { title: 'Window', cell: ({ key }) => exactSpan(key.longestMs), align: 'right' },
  { title: 'Count', cell: ({ count, fault }) => fault ?? count },
  { title: 'Oldest hit', cell: ({ oldest, now }) => age(oldest, now), align: 'right' },
  { title: 'Newest hit', cell: ({ newest, now }) => age(newest, now), align: 'right' },
  {
    title: 'Blocked for',
    cell: ({ blockedUntil, now }) => (blockedUntil ? roughSpan(blockedUntil - now) : '-'),
    align: 'right',
  },
];
