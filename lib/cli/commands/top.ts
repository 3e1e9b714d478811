import { type Command, Option } from 'commander';
import { StoredDenials } from '../../denials/stored';
import { MAX_IDS, ranked } from '../../denials/summary';
import { wholeNumberUpTo } from '../options';
import { examples, print, warn } from '../output/print';
import { type Column, table } from '../output/table';
import { counted, escaped } from '../output/text';
import { type Account, readAccount } from '../redis/accounts';
import { asJson, columnsFor } from '../redis/describe';
import { readGlob } from '../redis/ids';
import { byLimiter, endingsOf, idOf, isAccount, keyOf, keysOf } from '../redis/key-names';
import { addLimiterCommand, type RedisOptions } from '../redis/options';
import { addOverridesTo } from '../redis/overrides';
import { describeSearch, findLimiters, scan } from '../redis/scan';
import { type Session, withRedis } from '../redis/session';

interface Options extends RedisOptions {
  readonly denied?: boolean;
  readonly blocked?: boolean;
  readonly match: string;
  readonly top: number;
}

type Row = Account & { readonly denials?: number };

const fullestFirst = (a: Account, b: Account) =>
  b.count - a.count || byLimiter(a.key, b.key) || (a.id < b.id ? -1 : 1);

async function fullest(session: Session, { blocked, top }: Options, glob: RegExp): Promise<Row[]> {
  let best: Account[] = [];
  const unreadable = { count: 0, first: '' };
  await scan(session, '', async (keys) => {
    const matching = keys.filter((key) => isAccount(key) && glob.test(idOf(key)));
    const accounts = await Promise.all(matching.map((key) => readAccount(session, key)));
    for (const { key } of accounts.filter((account) => account.fault)) {
      if (unreadable.count++ === 0) unreadable.first = keyOf(session.prefix, key);
    }
    const wanted = accounts.filter((account) => (blocked ? account.blockedUntil : account.count));
    best = [...best, ...wanted].sort(fullestFirst).slice(0, top);
  });
  if (unreadable.count > 0) {
    warn(
      `skipped ${counted(unreadable.count, 'key')} with no readable log, such as ${escaped(unreadable.first)}`,
    );
  }
  return best;
}

async function mostDenied(session: Session, { top }: Options, glob: RegExp): Promise<Row[]> {
  const { connection, prefix } = session;
  const all = [];
  for (const limiter of await findLimiters(session, '[0-9]!denials:*')) {
    const stored = new StoredDenials(connection, keysOf(prefix, limiter), Number.POSITIVE_INFINITY);
    const matching = ranked(await stored.list()).filter(({ id }) => glob.test(id));
    all.push(...matching.slice(0, top).map((denied) => ({ limiter, ...denied })));
  }
  const best = all.sort((a, b) => b.denials - a.denials).slice(0, top);
  return Promise.all(
    best.map(async ({ limiter, id, denials }) => {
      const [ending] = endingsOf(id, connection.codec.hash);
      return { ...(await readAccount(session, { ...limiter, ending }, id)), denials };
    }),
  );
}

function describe(rows: readonly Row[], session: Session, { denied, blocked, match }: Options): string {
  if (rows.length === 0) {
    const state = denied ? 'was denied in the last hour' : blocked ? 'is blocked' : 'has hits';
    const hint =
      (denied ? ' Only a limiter with trackDenials: true records denials.' : '') +
      (match.includes('*') ? '' : ` To match part of an id, use '*${match}*'.`);
    const which = match === '*' ? '' : ` like ${match}`;
    return `No id${which} ${state} under a limiter ${describeSearch(session)}.${hint}`;
  }
  const denials: Column<Row> = { title: 'Denials', cell: (row) => row.denials ?? 0 };
  // The id goes last, where a long one pushes nothing aside.
  return table<Row>(rows, [
    ...(denied ? [denials] : []),
    ...columnsFor(rows),
    { title: 'Id', cell: ({ id }) => id },
  ]);
}

function top(options: Options): Promise<void> {
  const glob = readGlob(options.match);
  return withRedis(options, async (session) => {
    const rows = await addOverridesTo(
      session,
      await (options.denied ? mostDenied : fullest)(session, options, glob),
    );
    const json = rows.map((row) => ({ ...asJson(row), denials: row.denials }));
    print(options, json, () => describe(rows, session, options));
  });
}

export function addTop(program: Command): void {
  addLimiterCommand(program, 'top')
    .summary('show the fullest, most denied or blocked ids')
    .description("Shows the ids with the highest count in their limiter's longest window.")
    .addOption(
      new Option('--denied', 'the most denied of the last hour; needs trackDenials').conflicts('blocked'),
    )
    .option('--blocked', 'only ids that are blocked')
    .option('--match <glob>', 'only ids like this, with * ? and [a-z]', '*')
    .option('--top <count>', 'how many to show', wholeNumberUpTo(MAX_IDS), 20)
    .addHelpText(
      'after',
      examples('top', 'top --denied --name api', "top --blocked --match '203.0.113.*' --json"),
    )
    .action((_, command: Command) => top(command.optsWithGlobals()));
}
