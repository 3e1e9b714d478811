import { type Command, InvalidArgumentError, Option } from 'commander';
import { readCount } from '../amounts';
import { Failure, MISUSED } from '../failure';
import { type GlobalOptions, wholeNumberUpTo } from '../options';
import { examples, print, warn } from '../output/print';
import { STANDARD_INPUT } from '../replay/bytes';
import { describeLeftOut, describeReport, describeSkipped, warningsOf } from '../replay/describe';
import { FORMATS, type LineFormat, PREFIXES, row } from '../replay/formats/table';
import { addLimit, type Limit } from '../replay/limit';
import { type ReadOptions, readTraffic } from '../replay/read';
import { makeReport } from '../replay/report';
import { addCondition } from '../replay/where';

interface Options extends GlobalOptions, ReadOptions {
  readonly limit: Limit[];
  readonly burst?: number;
  readonly top: number;
}

const addColumn = (name: string, earlier: string[] = []) => [...earlier, name];

function readPattern(text: string): LineFormat {
  if (!/\(\?<\w+>/.test(text)) throw new InvalidArgumentError('Name its columns, as in (?<time>\\S+).');
  try {
    return row('--pattern', '', text);
  } catch (error) {
    throw new InvalidArgumentError(`${(error as Error).message}.`);
  }
}

function formatsHelp(): string {
  const list = (formats: readonly Omit<LineFormat, 'open'>[]) =>
    formats.map(({ name, writtenBy }) => `  ${name.padEnd(23)}${writtenBy}`);
  return [
    '\nFormats:',
    ...list([...FORMATS, { name: 'CSV', writtenBy: 'with commas, semicolons, tabs or bars' }]),
    "\nA line may be the message of a JSON object, as in Docker's json-file, or follow these prefixes:",
    ...list(PREFIXES),
  ].join('\n');
}

async function replay(files: string[], options: Options): Promise<void> {
  if (files.length === 0 && process.stdin.isTTY) {
    throw new Failure('name a file to replay, or pipe one in', MISUSED);
  }
  const { burst } = options;
  if (burst !== undefined && options.limit.length > 1)
    throw new Failure('--burst makes a token bucket, which takes one --limit', MISUSED);
  const limits = options.limit.map((limit) => ({ ...limit, burst }));
  const reading = await readTraffic(files.length > 0 ? files : [STANDARD_INPUT], options);
  const skipped = describeSkipped(reading);
  if (reading.traffic.length === 0) {
    const causes = [describeLeftOut(reading.inputs), skipped].filter(Boolean).join(' ');
    throw new Failure(`found no requests. ${causes || 'The input is empty, or has only a header.'}`);
  }
  print(options, await makeReport(reading, limits, options.top), describeReport);
  if (!options.json) return;
  for (const warning of warningsOf(reading.inputs)) warn(warning);
  if (skipped) warn(skipped);
}

export function addReplay(program: Command): void {
  program
    .command('replay')
    .summary('try a limit on past traffic')
    .description(
      'Shows what a limit would have done to past traffic. It reads the logs and tables ' +
        'listed below, gzipped or not, in any order of time. It needs no Redis.',
    )
    .argument('[file...]', 'the traffic; - or none for standard input')
    .requiredOption(
      '-l, --limit <limit>',
      'such as 100/60, 100/min or 300k/1h; repeat for more windows',
      addLimit,
    )
    .option('--burst <count>', 'try a token bucket that holds this many and refills at --limit', readCount)
    .option('--time <column>', 'when a request came (default: the obvious column)', addColumn)
    .option('--id <column>', "whose it was, or none (default: a log's client; a table is one id)", addColumn)
    .option('--cost <column>', 'what it cost; several, with commas, are added (default: 1)', addColumn)
    .option(
      '--where <column=value>',
      'count only such lines; repeat for more columns or values',
      addCondition,
    )
    .option('--pattern <regex>', 'read another format; each named group is a column', readPattern)
    .option('--top <count>', 'how many of the most denied ids to show', wholeNumberUpTo(1000), 10)
    .option('--ipv6-subnet <bits>', 'the size of one IPv6 client (default: 56)', wholeNumberUpTo(128))
    .addOption(new Option('--date-order <order>', 'how to read 01/02/2024').choices(['dmy', 'mdy']))
    .addOption(new Option('--time-unit <unit>', 'of times that are numbers').choices(['s', 'ms', 'us', 'ns']))
    .addOption(new Option('--decimal <mark>', 'how to read a cost of 1.000').choices(['point', 'comma']))
    .addHelpText('after', formatsHelp())
    .addHelpText(
      'after',
      examples(
        'replay access.log access.log.*.gz --limit 100/min',
        'replay access.log -l 10/s -l 1000/h --id client,path',
        'replay access.log -l 5/min --where method=POST --where path=/login',
        'replay access.log -l 10/s --burst 50',
        'replay app.jsonl -l 100/60 --id req.headers.x-api-key --json',
        'replay usage.csv -l 300k/min --cost tokens_in,tokens_out',
      ),
    )
    .action((files: string[], _, command: Command) => replay(files, command.optsWithGlobals()));
}
