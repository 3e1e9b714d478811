// Accounts as JSON and as the columns of a table.

import type { Override } from '../../model/override';
import type { Column } from '../output/table';
import { escaped, grouped, percent, roughSpan } from '../output/text';
import type { Account } from './accounts';
import type { FoundLimiter } from './key-names';
import { periodOf, shownAlgorithm, shownName, shownWindow } from './key-names';

export const iso = (time: number | undefined) => (time === undefined ? null : new Date(time).toISOString());

/** A limiter in a sentence. */
export const named = (limiter: FoundLimiter) => `${escaped(shownName(limiter))} (${shownWindow(limiter)})`;

export const limiterAsJson = (limiter: FoundLimiter) => ({
  name: limiter.name,
  algorithm: shownAlgorithm(limiter),
  period: periodOf(limiter),
  windowInSeconds: limiter.longestMs === 0 ? null : limiter.longestMs / 1000,
});

export const overrideAsJson = ({ limits, until }: Override) => ({
  limit: limits.length === 1 ? limits[0] : limits,
  until: iso(until),
});

/** Redis has the limit of the id's last charge, and an override may be newer. */
export const limitOfQuota = ({ quota, override }: Account) => override?.limits[0] ?? quota?.current?.limit;

export function asJson(account: Account) {
  const { key, id, count, oldest, newest, blockedUntil, fault, quota, override } = account;
  return {
    ...limiterAsJson(key),
    id,
    count,
    oldestHit: iso(oldest),
    newestHit: iso(newest),
    blockedUntil: iso(blockedUntil),
    ...(quota && {
      limit: limitOfQuota(account) ?? null,
      credits: quota.credits,
      periodStart: iso(quota.current?.start),
      periodEnd: iso(quota.current?.end),
    }),
    ...(override && { override: overrideAsJson(override) }),
    ...(fault && { fault }),
  };
}

export const shownLimits = ({ limits }: Pick<Override, 'limits'>) => limits.map(grouped).join(' and ');
export const shownShare = (count: number, limit: number | undefined) => (limit ? percent(count, limit) : '-');

function age(time: number | undefined, now: number): string {
  if (time === undefined) return '-';
  // A counter accounts a hit at the end of its slice.
  return time >= now ? 'now' : `${roughSpan(now - time)} ago`;
}

const HIT_COLUMNS: readonly Column<Account>[] = [
  { title: 'Oldest hit', cell: ({ oldest, now }) => age(oldest, now), align: 'right' },
  { title: 'Newest hit', cell: ({ newest, now }) => age(newest, now), align: 'right' },
];

const QUOTA_COLUMNS: readonly Column<Account>[] = [
  {
    title: 'Used',
    cell: (row) => (row.quota ? shownShare(row.count, limitOfQuota(row)) : '-'),
    align: 'right',
  },
  { title: 'Credits', cell: ({ quota }) => quota?.credits ?? '-', align: 'right' },
  {
    title: 'Resets in',
    cell: ({ quota, now }) => (quota?.current ? roughSpan(quota.current.end - now) : '-'),
    align: 'right',
  },
];

const OVERRIDE_COLUMN: Column<Account> = {
  title: 'Override',
  cell: ({ override, now }) =>
    override ? `${shownLimits(override)} for ${roughSpan(override.until - now)}` : '-',
};

/** Only those that some row has a use for. */
export function columnsFor(rows: readonly Account[]): Column<Account>[] {
  return [
    { title: 'Limiter', cell: ({ key }) => shownName(key) },
    { title: 'Window', cell: ({ key }) => shownWindow(key), align: 'right' },
    { title: 'Count', cell: ({ count, fault }) => fault ?? count },
    ...(rows.some(({ quota }) => quota) ? QUOTA_COLUMNS : []),
    ...(rows.every(({ quota }) => quota) ? [] : HIT_COLUMNS),
    {
      title: 'Blocked for',
      cell: ({ blockedUntil, now }) => (blockedUntil ? roughSpan(blockedUntil - now) : '-'),
      align: 'right',
    },
    ...(rows.some(({ override }) => override) ? [OVERRIDE_COLUMN] : []),
  ];
}
