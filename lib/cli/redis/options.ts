// The options of the commands that talk to Redis, and the `redis` option that they stand for.

import { readFileSync } from 'node:fs';
import { type Command, InvalidArgumentError, Option } from 'commander';
import { messageOf } from '../../common/errors';
import { duration, type Fields } from '../../common/input';
import type { PeriodName } from '../../rules/quota/calendar';
import { PERIODS } from '../../rules/quota/calendar';
import { readUrl } from '../../transport/url';
import { Failure, MISUSED } from '../failure';
import type { GlobalOptions } from '../options';
import { KINDS } from './key-names';

export interface RedisOptions extends GlobalOptions {
  readonly sentinel?: string[];
  readonly primary?: string;
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
  /** In milliseconds, as is `window`. */
  readonly timeout: number;
  readonly window?: number;
  readonly algorithm?: string;
}

export function secondsAsMs(text: string): number {
  try {
    return duration('seconds', text);
  } catch {
    throw new InvalidArgumentError('It must be a number of seconds, from 0.001 to 31622400 (366 days).');
  }
}

export function addRedisCommand(program: Command, name: string): Command {
  const addUrls = (text: string, earlier: string[] = []) => [...earlier, text];
  const command = program
    .command(name)
    .option(
      '--sentinel <url>',
      'a Sentinel; repeat for more. --redis then gives the login and database',
      addUrls,
    )
    .option('--primary <name>', "the primary's name among the Sentinels")
    .option('--ca <file>', 'use TLS, and trust this CA')
    .option('--cert <file>', 'a client certificate')
    .option('--key <file>', "the client certificate's key");
  return command.addOption(
    command
      .createOption('--timeout <seconds>', 'how long Redis may stay silent')
      .argParser(secondsAsMs)
      .default(5000, '5'),
  );
}

/** For the commands that look for limiters. */
export function addLimiterCommand(program: Command, name: string): Command {
  const help =
    "only limiters with this longest window, or a quota's period; with --name, none is searched for";
  return addRedisCommand(program, name)
    .option('--window <seconds>', help, (text) =>
      Object.hasOwn(PERIODS, text) ? PERIODS[text as PeriodName] : secondsAsMs(text),
    )
    .addOption(
      new Option('--algorithm <algorithm>', 'only limiters of this kind; a counter is a log').choices(
        Object.keys(KINDS),
      ),
    );
}

function readPem(file: string | undefined): string | undefined {
  try {
    return file === undefined ? undefined : readFileSync(file, 'utf8');
  } catch (error) {
    throw new Failure(`cannot read ${file}: ${messageOf(error)}`);
  }
}

/** The `redis` option, and the same server as a cluster's node unless Sentinels name it. */
export function targetsOf(options: RedisOptions): { given: Fields; asCluster?: Fields } {
  if ((options.sentinel === undefined) !== (options.primary === undefined)) {
    throw new Failure('--sentinel and --primary go together', MISUSED);
  }
  // An unset variable in `--redis "$URL"` must not lead to some other server.
  if (options.redis === '') throw new Failure('--redis is empty', MISUSED);
  const url = options.redis ?? (process.env.REDIS_URL || 'redis://127.0.0.1');
  const { host, port, path, ...access } = readUrl(options.redis ? '--redis' : 'REDIS_URL', url);
  const [ca, cert, key] = [options.ca, options.cert, options.key].map(readPem);
  const tls = (ca ?? cert ?? key) === undefined ? access.tls : { ca, cert, key };
  if (options.sentinel)
    return { given: { ...access, tls, sentinels: options.sentinel, name: options.primary } };
  return { given: { url, tls }, asCluster: { cluster: [url], tls } };
}
