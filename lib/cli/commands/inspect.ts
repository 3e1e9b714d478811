import type { Command } from 'commander';
import { examples, print } from '../output/print';
import { table } from '../output/table';
import { quoted } from '../output/text';
import type { Account } from '../redis/accounts';
import { findAccounts, readAccount } from '../redis/accounts';
import { asJson, columnsFor } from '../redis/describe';
import { addIdCommand, type IdOptions, typedId } from '../redis/ids';
import { endingsOf, limiterKey } from '../redis/key-names';
import { addOverridesTo, findWithOverrides, readIfAllowed } from '../redis/overrides';
import { describeSearch } from '../redis/scan';
import { type Session, withRedis } from '../redis/session';

/** An id may have an override under a limiter that has no count for it. */
async function accountsOf(session: Session, id: string): Promise<Account[]> {
  const accounts = await findAccounts(session, id);
  const [ending] = endingsOf(id, session.connection.codec.hash);
  for (const limiter of await findWithOverrides(session)) {
    const isShown = accounts.some(({ key }) => limiterKey(key) === limiterKey(limiter));
    if (!isShown && (await readIfAllowed(session, limiter)).has(id))
      accounts.push(await readAccount(session, { ...limiter, ending }, id));
  }
  return accounts;
}

function inspect(typed: string, options: IdOptions): Promise<void> {
  const id = typedId(typed, options);
  return withRedis(options, async (session) => {
    const accounts = await addOverridesTo(session, await accountsOf(session, id));
    print(options, accounts.map(asJson), () => {
      if (accounts.length === 0) return `No limiter ${describeSearch(session)} holds ${quoted(id)}.`;
      const note = accounts[0].id === id ? '' : `It is counted as ${quoted(accounts[0].id)}.\n`;
      return note + table(accounts, columnsFor(accounts));
    });
  });
}

export function addInspect(program: Command): void {
  addIdCommand(program, 'inspect')
    .summary('show one id under every limiter')
    .description("Shows an id's count, hits, block and override under every limiter that holds it.")
    .addHelpText('after', examples('inspect 203.0.113.7', 'inspect customer-42 --name api --json'))
    .action((id: string, _, command: Command) => inspect(id, command.optsWithGlobals()));
}
