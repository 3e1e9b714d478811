import type { Command } from 'commander';
import { examples, print } from '../output/print';
import { table } from '../output/table';
import { exactSpan } from '../output/text';
import {
  byLimiter,
  type FoundLimiter,
  isAccount,
  isDenials,
  limiterKey,
  shownAlgorithm,
  shownName,
} from '../redis/key-names';
import { addLimiterCommand } from '../redis/options';
import { describeSearch, scan } from '../redis/scan';
import { type Session, withRedis } from '../redis/session';

interface Row extends FoundLimiter {
  ids: number;
  hasDenials: boolean;
}

async function list(session: Session): Promise<void> {
  const found = new Map<string, Row>();
  await scan(session, '', (keys) => {
    for (const key of keys.filter((one) => isAccount(one) || isDenials(one))) {
      const row = found.get(limiterKey(key)) ?? { ...key, ids: 0, hasDenials: false };
      found.set(limiterKey(key), row);
      if (isAccount(key)) row.ids++;
      else row.hasDenials = true;
    }
  });
  const rows = [...found.values()].sort(byLimiter);
  const json = rows.map((row) => ({
    name: row.name,
    algorithm: shownAlgorithm(row),
    windowInSeconds: row.longestMs / 1000,
    ids: row.ids,
    hasDenials: row.hasDenials,
  }));
  print(session.options, json, () =>
    rows.length === 0
      ? `No limiter ${describeSearch(session)} has ids in Redis. --prefix takes the whole prefix, with any colon. The zset layout is not searched.`
      : table(rows, [
          { title: 'Limiter', cell: shownName },
          { title: 'Window', cell: ({ longestMs }) => exactSpan(longestMs), align: 'right' },
          { title: 'Ids', cell: ({ ids }) => ids },
          { title: 'Denials', cell: ({ hasDenials }) => (hasDenials ? 'tracked' : '-') },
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
