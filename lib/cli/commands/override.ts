// `override` and `overrides`.

import { type Command, Option } from 'commander';
import { isInfinite, MAX_SECONDS, MAX_UNITS } from '../../common/input';
import type { Override } from '../../model/override';
import { checkOverrideId, noRoom } from '../../store/overrides/book';
import { isCount, readCount, readDuration } from '../amounts';
import { Failure, MISUSED } from '../failure';
import { examples, print } from '../output/print';
import { table } from '../output/table';
import { counted, exactSpan, quoted, roughSpan } from '../output/text';
import { chooseLimiter } from '../redis/choose';
import { limiterAsJson, named, overrideAsJson, shownLimits } from '../redis/describe';
import type { IdOptions } from '../redis/ids';
import { addIdCommand, typedId } from '../redis/ids';
import type { FoundLimiter } from '../redis/key-names';
import { SHOWN_HASH, shownName, shownWindow } from '../redis/key-names';
import { addLimiterCommand } from '../redis/options';
import type { LimiterOverrides } from '../redis/overrides';
import { findWithOverrides, overridesOf, readOverrides } from '../redis/overrides';
import { describeSearch } from '../redis/scan';
import { type Session, withRedis } from '../redis/session';

interface Options extends IdOptions {
  /** In milliseconds. */
  readonly for?: number;
  readonly clear?: boolean;
}

/** A comma parts two limits, unless it groups a number's digits. */
function addLimits(text: string, earlier: number[] = []): number[] {
  const parts = isCount(text) ? [text] : text.split(',');
  return [...earlier, ...parts.map((part) => (isInfinite(part) ? MAX_UNITS : readCount(part)))];
}

/** Each process with `overrides: true` leaves its windows in Redis, so those are the limiters that would obey. */
async function chooseOverrides(session: Session): Promise<LimiterOverrides> {
  const found = await Promise.all(
    (await findWithOverrides(session)).map((one) => readOverrides(session, one)),
  );
  const known = found.filter(({ spans, byId }) => spans || byId.size > 0);
  const chosen = chooseLimiter(
    known.map(({ limiter }) => limiter),
    `no limiter ${describeSearch(session)} takes overrides. It needs the option overrides: true, and must have made a call or awaited ready()`,
  );
  return known.find(({ limiter }) => limiter === chosen) as LimiterOverrides;
}

async function set(session: Session, id: string, limits: number[], options: Options): Promise<void> {
  const { limiter, spans = [limiter.longestMs] } = await chooseOverrides(session);
  if (limits.length !== spans.length) {
    const windows = spans.length === 1 ? 'one window' : `the windows ${spans.map(exactSpan).join(' and ')}`;
    const message = `${named(limiter)} has ${windows}, so give ${counted(spans.length, 'limit')}, not ${limits.length}`;
    throw new Failure(message, MISUSED);
  }
  checkOverrideId(id);
  const ms = options.for ?? 1000 * MAX_SECONDS;
  const { until } = await overridesOf(session, limiter).set(id, { spans, limits }, ms);
  if (until === 0) throw noRoom();
  print(
    options,
    [{ ...limiterAsJson(limiter), id, ...overrideAsJson({ spans, limits, until }) }],
    () =>
      `Set the limit of ${quoted(id)} under ${named(limiter)} to ${shownLimits({ limits })} for ${exactSpan(ms)}.`,
  );
}

async function clear(session: Session, id: string, options: Options): Promise<void> {
  const { limiter, byId } = await chooseOverrides(session);
  const [subject, old] = [`${quoted(id)} under ${named(limiter)}`, byId.get(id)];
  if (!old) throw new Failure(`${subject} has no override`);
  await overridesOf(session, limiter).clear(id);
  print(
    options,
    [{ ...limiterAsJson(limiter), id, ...overrideAsJson(old) }],
    () => `Cleared the override of ${subject}. It was ${shownLimits(old)}.`,
  );
}

function override(typed: string, limits: number[], options: Options): Promise<void> {
  if (limits.length > 0 === Boolean(options.clear))
    throw new Failure('give either a limit or --clear', MISUSED);
  const id = typedId(typed, options);
  if (!options.clear && SHOWN_HASH.test(id))
    throw new Failure('an override needs the id itself, not the hash that tables show', MISUSED);
  return withRedis(options, (session) =>
    options.clear ? clear(session, id, options) : set(session, id, limits, options),
  );
}

async function list(session: Session): Promise<void> {
  const rows: { limiter: FoundLimiter; now: number; id: string; override: Override }[] = [];
  for (const one of await findWithOverrides(session)) {
    const { limiter, now, byId } = await readOverrides(session, one);
    for (const id of [...byId.keys()].sort())
      rows.push({ limiter, now, id, override: byId.get(id) as Override });
  }
  const json = rows.map(({ limiter, id, override }) => ({
    ...limiterAsJson(limiter),
    id,
    ...overrideAsJson(override),
  }));
  print(session.options, json, () =>
    rows.length === 0
      ? `No limiter ${describeSearch(session)} has overrides.`
      : table(rows, [
          { title: 'Limiter', cell: ({ limiter }) => shownName(limiter) },
          { title: 'Window', cell: ({ limiter }) => shownWindow(limiter), align: 'right' },
          { title: 'Limit', cell: ({ override }) => shownLimits(override), align: 'right' },
          { title: 'Ends in', cell: ({ override, now }) => roughSpan(override.until - now), align: 'right' },
          { title: 'Id', cell: ({ id }) => id },
        ]),
  );
}

export function addOverrides(program: Command): void {
  addIdCommand(program, 'override')
    .summary('give an id a limit of its own')
    .description('Gives an id a limit of its own, or clears it. Every process follows within 2 seconds.')
    .argument('[limit...]', "one for each of the limiter's windows, in their order", addLimits)
    .option('--for <duration>', 'how long, such as 90min or 7d (default: a year)', readDuration)
    .addOption(new Option('--clear', 'go back to the usual limit').conflicts('for'))
    .addHelpText(
      'after',
      examples('override acme 1000 --for 7d', 'override acme 50 100k --name api', 'override acme --clear'),
    )
    .action((id: string, limits: number[] | undefined, _, command: Command) =>
      override(id, limits ?? [], command.optsWithGlobals()),
    );
  addLimiterCommand(program, 'overrides')
    .summary('list the overrides')
    .description('Lists the ids that have a limit of their own.')
    .addHelpText('after', examples('overrides', 'overrides --name api --json'))
    .action((_, command: Command) => withRedis(command.optsWithGlobals(), list));
}
