import { type Command, InvalidArgumentError } from 'commander';
import { GRANT } from '../../model/request';
import { grantMarker } from '../../rules/quota/grant';
import { readCount } from '../amounts';
import { examples, print, warn } from '../output/print';
import { counted, grouped, quoted } from '../output/text';
import { readAccount } from '../redis/accounts';
import { chooseLimiter } from '../redis/choose';
import { asJson, named } from '../redis/describe';
import type { IdOptions } from '../redis/ids';
import { addIdCommand, typedId } from '../redis/ids';
import { endingsOf } from '../redis/key-names';
import { send } from '../redis/pipeline';
import { describeSearch, findLimiters, searchAnyway } from '../redis/scan';
import { withRedis } from '../redis/session';

interface Options extends IdOptions {
  readonly once?: string;
}

function readCredits(text: string): number {
  const credits = readCount(text);
  if (credits === 0) throw new InvalidArgumentError('It must be at least 1.');
  return credits;
}

function grant(typed: string, cost: number, options: Options): Promise<void> {
  const id = typedId(typed, options);
  return withRedis({ ...options, algorithm: 'quota' }, async (session) => {
    const { hash } = session.connection.codec;
    const limiter = chooseLimiter(
      await findLimiters(session, ''),
      `there is no quota ${describeSearch(session)}. If it has no keys yet, add --name and its period, as in --window month`,
    );
    if (options.window && (await searchAnyway(session))?.length === 0)
      warn(`${named(limiter)} had no keys until now, so check its name and period`);
    const key = { ...limiter, ending: endingsOf(id, hash)[0] };
    const once = grantMarker(options.once === undefined ? {} : { key: options.once }, hash);
    const [result] = await send(session, key, { operation: GRANT, cost, once });
    const after = await readAccount(session, key, id);
    const [granted, subject] = [result >= 0, `${quoted(id)} under ${named(limiter)}`];
    print(options, [{ ...asJson(after), granted }], () => {
      const done = granted
        ? `Granted ${counted(cost, 'credit')} to ${subject}.`
        : `Changed nothing: ${subject} has had that grant.`;
      return `${done} It has ${grouped(after.quota?.credits ?? 0)} now.`;
    });
  });
}

export function addGrant(program: Command): void {
  addIdCommand(program, 'grant')
    .summary('give an id credits under a quota')
    .description("Gives an id credits, which it spends once a period's limit is used up.")
    .argument('<units>', 'how many', readCredits)
    .option('--once <key>', 'do nothing if the id has had a grant with this key, here or in the app')
    .addHelpText('after', examples('grant acme 5000', 'grant acme 5k --name calls --once ticket-1234'))
    .action((id: string, units: number, _, command: Command) => grant(id, units, command.optsWithGlobals()));
}
