import type { Command } from 'commander';
import { Failure, MISUSED } from '../failure';
import { asText, csv } from '../output/csv';
import { examples, print, warn } from '../output/print';
import { table } from '../output/table';
import { escaped } from '../output/text';
import type { Account, QuotaAccount } from '../redis/accounts';
import { readAccount } from '../redis/accounts';
import { iso, limitOfQuota, shownShare } from '../redis/describe';
import { byLimiter, isAccount, keyOf } from '../redis/key-names';
import type { RedisOptions } from '../redis/options';
import { addLimiterCommand } from '../redis/options';
import { addOverridesTo } from '../redis/overrides';
import { describeSearch, scan } from '../redis/scan';
import { type Session, withRedis } from '../redis/session';

interface Options extends RedisOptions {
  readonly previous?: boolean;
  readonly csv?: boolean;
}

const FIELDS = ['name', 'id', 'count', 'limit', 'credits', 'periodStart', 'periodEnd'] as const;

async function readAll(session: Session): Promise<Account[]> {
  const accounts: Account[] = [];
  await scan(session, '', async (keys) => {
    for (const account of await Promise.all(keys.filter(isAccount).map((key) => readAccount(session, key)))) {
      if (account.fault)
        warn(`skipped ${escaped(keyOf(session.prefix, account.key))}, whose value is ${account.fault}`);
      else accounts.push(account);
    }
  });
  accounts.sort(
    (one, other) => byLimiter(one.key, other.key) || (one.id < other.id ? -1 : Number(one.id > other.id)),
  );
  // SCAN may give a key twice, which must not be invoiced twice.
  const isRepeat = ({ key }: Account, at: number) =>
    at > 0 && key.ending === accounts[at - 1].key.ending && byLimiter(key, accounts[at - 1].key) === 0;
  return accounts.filter((account, at) => !isRepeat(account, at));
}

/** None for an id that has neither usage in the period nor, in the current one, credits. */
function rowsOf(account: Account, isPrevious: boolean) {
  const { credits, current, previous } = account.quota as QuotaAccount;
  const period = isPrevious ? previous : current;
  if (!period && (isPrevious || credits === 0)) return [];
  return {
    name: account.key.name,
    id: account.id,
    count: period?.count ?? 0,
    limit: (isPrevious ? period?.limit : limitOfQuota(account)) ?? null,
    credits,
    periodStart: iso(period?.start),
    periodEnd: iso(period?.end),
  };
}

async function usage(session: Session, options: Options): Promise<void> {
  const { previous = false } = options;
  const accounts = await addOverridesTo(session, await readAll(session));
  const rows = accounts.flatMap((account) => rowsOf(account, previous));
  if (options.csv) {
    const cells = rows.map((row) => ({ ...row, name: asText(row.name), id: asText(row.id) }));
    process.stdout.write(
      csv(
        [...FIELDS],
        cells.map((row) => FIELDS.map((field) => row[field])),
      ),
    );
    return;
  }
  print(options, rows, () =>
    rows.length === 0
      ? `No quota ${describeSearch(session)} has usage in its ${previous ? 'previous' : 'current'} period.`
      : table(rows, [
          { title: 'Quota', cell: ({ name }) => name },
          { title: 'Count', cell: ({ count }) => count },
          { title: 'Limit', cell: ({ limit }) => limit ?? '-', align: 'right' },
          {
            title: 'Used',
            cell: ({ count, limit }) => shownShare(count, limit ?? undefined),
            align: 'right',
          },
          { title: 'Credits', cell: ({ credits }) => credits },
          { title: 'From', cell: ({ periodStart }) => periodStart?.replace('.000', '') ?? '-' },
          { title: 'Until', cell: ({ periodEnd }) => periodEnd?.replace('.000', '') ?? '-' },
          { title: 'Id', cell: ({ id }) => id },
        ]),
  );
}

export function addUsage(program: Command): void {
  addLimiterCommand(program, 'usage')
    .summary("list every id's use of its quota")
    .description('Lists what each id has used of a quota in its own current period, or in the one before.')
    .option('--previous', "each id's period just before, for invoices")
    .option('--csv', 'print CSV, for a spreadsheet')
    .addHelpText('after', examples('usage', 'usage --name calls --previous --csv > invoices.csv'))
    .action((_, command: Command) => {
      const options = command.optsWithGlobals<Options>();
      if (options.csv && options.json) throw new Failure('--csv cannot go with --json', MISUSED);
      return withRedis({ ...options, algorithm: 'quota' }, (session) => usage(session, options));
    });
}
