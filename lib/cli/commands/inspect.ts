import type { Command } from 'commander';
import { examples, print } from '../output/print';
import { table } from '../output/table';
import { quoted } from '../output/text';
import { findAccounts } from '../redis/accounts';
import { ACCOUNT_COLUMNS, asJson } from '../redis/describe';
import { addIdCommand, type IdOptions, typedId } from '../redis/ids';
import { describeSearch } from '../redis/scan';
import { withRedis } from '../redis/session';

function inspect(typed: string, options: IdOptions): Promise<void> {
  const id = typedId(typed, options);
  return withRedis(options, async (session) => {
    const accounts = await findAccounts(session, id);
    print(options, accounts.map(asJson), () => {
      if (accounts.length === 0) return `No limiter ${describeSearch(session)} holds ${quoted(id)}.`;
      const note = accounts[0].id === id ? '' : `It is counted as ${quoted(accounts[0].id)}.\n`;
      return note + table(accounts, ACCOUNT_COLUMNS);
    });
  });
}

export function addInspect(program: Command): void {
  addIdCommand(program, 'inspect')
    .summary('show one id under every limiter')
    .description("Shows an id's count, oldest and newest hit, and block, under every limiter that holds it.")
    .addHelpText('after', examples('inspect 203.0.113.7', 'inspect customer-42 --name api --json'))
    .action((id: string, _, command: Command) => inspect(id, command.optsWithGlobals()));
}
