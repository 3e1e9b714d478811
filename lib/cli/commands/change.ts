// `unblock`, `reset` and `block`.

import type { Command } from 'commander';
import { BLOCK, type Control, RESET, RESTART, UNBLOCK } from '../../model/request';
import { log } from '../../rules/log';
import { permits } from '../../rules/permits';
import { quota } from '../../rules/quota/rule';
import { Failure, MISUSED } from '../failure';
import { examples, print } from '../output/print';
import { counted, exactSpan, grouped, quoted, roughSpan } from '../output/text';
import { type Account, findAccounts, readAccount } from '../redis/accounts';
import { asJson, named } from '../redis/describe';
import { addIdCommand, asMiddlewareKey, type IdOptions, typedId } from '../redis/ids';
import { endingsOf, type FoundLimiter } from '../redis/key-names';
import { secondsAsMs } from '../redis/options';
import { send } from '../redis/pipeline';
import { describeSearch, findLimiters, searchAnyway } from '../redis/scan';
import { type Session, withRedis } from '../redis/session';

interface Change {
  readonly operation: Control['operation'];
  /** For a quota, if it differs. */
  readonly onQuota?: Control['operation'] | undefined;
  readonly blockMs?: number;
  describe(subject: string, before: Account, after: Account): string;
}

const canBlock = ({ rule }: FoundLimiter) => rule !== permits;
const blockLeft = ({ blockedUntil, now }: Account) => roughSpan((blockedUntil ?? now) - now);
const stillCounts = ({ count }: Account) =>
  count > 0 ? `\nIts count is still ${grouped(count)}. If that is at the limit, use reset.` : '';

const unblock: Change = {
  operation: UNBLOCK,
  describe: (subject, before, after) =>
    `Unblocked ${subject}. Its block had ${blockLeft(before)} left.${stillCounts(after)}`,
};

const reset = (dropsCredits: boolean): Change => ({
  operation: RESET,
  onQuota: dropsCredits ? undefined : RESTART,
  describe(subject, before, after) {
    if (before.fault) return `Reset ${subject}. Its log was damaged.`;
    const block = before.blockedUntil ? `, and its block had ${blockLeft(before)} left` : '';
    const credits = before.quota?.credits;
    const fate = after.quota?.credits ? 'stay, unless you add --credits' : 'are gone';
    return `Reset ${subject}. Its count was ${grouped(before.count)}${block}.${credits ? ` Its ${counted(credits, 'credit')} ${fate}.` : ''}`;
  },
});

const block = (blockMs: number): Change => ({
  operation: BLOCK,
  blockMs,
  describe: (subject, before, after) =>
    after.blockedUntil && after.blockedUntil === before.blockedUntil
      ? `Changed nothing: ${subject} is already blocked for ${blockLeft(after)}.`
      : `Blocked ${subject} for ${exactSpan(blockMs)}.`,
});

/** A name and a window do not tell a limiter's algorithm, but its keys do. Where none can be found, it is a log. */
async function guessAlgorithm(session: Session, candidates: FoundLimiter[]): Promise<FoundLimiter[]> {
  const found = (await searchAnyway(session)) ?? [];
  return found.length > 0 ? found : candidates.filter(({ rule }) => rule === log);
}

/** A limiter that is named can block an id that it has yet to see. */
async function accountsToBlock(session: Session, id: string): Promise<Account[]> {
  const [ending] = endingsOf(id, session.connection.codec.hash);
  let limiters = (await findLimiters(session, '')).filter(canBlock);
  if (limiters.length > 1 && session.options.window) limiters = await guessAlgorithm(session, limiters);
  return Promise.all(limiters.map((limiter) => readAccount(session, { ...limiter, ending }, id)));
}

async function chooseAccount(session: Session, id: string, { operation }: Change): Promise<Account> {
  const isNamed = session.options.name !== undefined;
  let accounts = (await findAccounts(session, id)).filter(({ key }) => canBlock(key));
  if (accounts.length === 0 && operation === BLOCK && isNamed)
    accounts = await accountsToBlock(session, asMiddlewareKey(id));
  if (accounts.length === 1) return accounts[0];
  if (accounts.length === 0) {
    const remedy = isNamed
      ? '. Check the name with `list`, or add --window if that limiter has no keys yet'
      : '. To block it anyway, add --name';
    const hint = operation === BLOCK ? remedy : '';
    throw new Failure(`no limiter ${describeSearch(session)} holds ${quoted(id)}${hint}`);
  }
  const choices = accounts.map(
    (account) =>
      `\n  ${named(account.key)}: count ${grouped(account.count)}${account.blockedUntil ? ', blocked' : ''}`,
  );
  const differInWindow = accounts.some(({ key }) => key.longestMs !== accounts[0].key.longestMs);
  const option = isNamed ? (differInWindow ? '--window' : '--algorithm') : '--name';
  throw new Failure(
    `several limiters hold ${quoted(id)}. Choose one with ${option}:${choices.join('')}`,
    MISUSED,
  );
}

function apply(change: Change, typed: string, options: IdOptions): Promise<void> {
  return withRedis(options, async (session) => {
    const before = await chooseAccount(session, typedId(typed, options), change);
    const { id } = before;
    const subject = `${quoted(id)} under ${named(before.key)}`;
    const operation = (before.key.rule === quota && change.onQuota) || change.operation;
    const [result] = await send(session, before.key, { operation, blockMs: change.blockMs ?? 0 });
    if (change.operation === UNBLOCK && result === 0) {
      throw new Failure(`${subject} is not blocked.${stillCounts(before)}`);
    }
    const after = await readAccount(session, before.key, id);
    print(options, [{ ...asJson(after), before: asJson(before) }], () =>
      change.describe(subject, before, after),
    );
  });
}

export function addChanges(program: Command): void {
  addIdCommand(program, 'unblock')
    .summary("lift an id's block")
    .description("Lifts an id's block, and keeps its count.")
    .addHelpText('after', examples('unblock customer-42', 'unblock 203.0.113.7 --name login'))
    .action((id: string, _, command: Command) => apply(unblock, id, command.optsWithGlobals()));
  addIdCommand(program, 'reset')
    .summary("forget an id's count and block")
    .description("Forgets an id's count and its block.")
    .option('--credits', "forget a quota's credits and previous period too")
    .addHelpText('after', examples('reset customer-42', 'reset customer-42 --name api --window 60'))
    .action((id: string, { credits = false }, command: Command) =>
      apply(reset(credits), id, command.optsWithGlobals()),
    );
  addIdCommand(program, 'block')
    .summary('deny an id for a while')
    .description('Denies an id for at least this long. With --name, it need not have been seen.')
    .argument('<seconds>', 'how long', secondsAsMs)
    .addHelpText('after', examples('block 203.0.113.7 3600 --name api'))
    .action((id: string, ms: number, _, command: Command) => apply(block(ms), id, command.optsWithGlobals()));
}
