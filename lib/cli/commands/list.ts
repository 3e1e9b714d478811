import type { Command } from 'commander';
import { examples, print } from '../output/print';
import type { Column } from '../output/table';
import { table } from '../output/table';
import { limiterAsJson } from '../redis/describe';
import {
  byLimiter,
  type FoundLimiter,
  isAccount,
  isDenials,
  isOverrides,
  limiterKey,
  shownName,
  shownWindow,
} from '../redis/key-names';
import { addLimiterCommand } from '../redis/options';
import { readIfAllowed } from '../redis/overrides';
import { describeSearch, scan } from '../redis/scan';
import { type Session, withRedis } from '../redis/session';

interface Row extends FoundLimiter {
  ids: number;
  hasDenials: boolean;
  /** Undefined for a limiter that takes none. */
  overrides?: number;
}

async function list(session: Session): Promise<void> {
  const found = new Map<string, Row>();
  await scan(session, '', (keys) => {
    for (const key of keys.filter((one) => isAccount(one) || isDenials(one) || isOverrides(one))) {
      const row = found.get(limiterKey(key)) ?? { ...key, ids: 0, hasDenials: false };
      found.set(limiterKey(key), row);
      if (isAccount(key)) row.ids++;
      else if (isDenials(key)) row.hasDenials = true;
      else row.overrides = 0;
    }
  });
  const rows = [...found.values()].sort(byLimiter);
  const overriding = rows.filter((row) => row.overrides !== undefined);
  for (const row of overriding) row.overrides = (await readIfAllowed(session, row)).size;
  const json = rows.map((row) => ({
    ...limiterAsJson(row),
    ids: row.ids,
    hasDenials: row.hasDenials,
    overrides: row.overrides,
  }));
  const overrides: Column<Row> = { title: 'Overrides', cell: (row) => row.overrides ?? '-' };
  print(session.options, json, () =>
    rows.length === 0
      ? `No limiter ${describeSearch(session)} has ids in Redis. --prefix takes the whole prefix, with any colon. The zset layout is not searched.`
      : table(rows, [
          { title: 'Limiter', cell: shownName },
          { title: 'Window', cell: shownWindow, align: 'right' },
          { title: 'Ids', cell: ({ ids }) => ids },
          { title: 'Denials', cell: ({ hasDenials }) => (hasDenials ? 'tracked' : '-') },
          ...(overriding.length > 0 ? [overrides] : []),
        ]),
  );
}

export function addList(program: Command): void {
  addLimiterCommand(program, 'list')
    .summary('list the limiters in Redis')
    .description('Lists the limiters that have keys in Redis, with their longest window and number of ids.')
    .addHelpText('after', examples('list', 'list --redis redis://10.0.0.5:6379 --prefix shop:'))
    .action((_, command: Command) => withRedis(command.optsWithGlobals(), list));
}
