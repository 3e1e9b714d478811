import { type Command, Option } from 'commander';
import { readCount } from '../amounts';
import { Failure, MISUSED } from '../failure';
import { type GlobalOptions, wholeNumberUpTo } from '../options';
import { examples, print, warn } from '../output/print';
import { describeReport, describeSkipped } from '../replay/describe';
import { addLimit, type Limit } from '../replay/limit';
import { type ReadOptions, readTraffic } from '../replay/read';
import { makeReport } from '../replay/report';
import { STANDARD_INPUT } from '../replay/source';

interface Options extends GlobalOptions, ReadOptions {
  readonly limit: Limit[];
  readonly burst?: number;
  readonly top: number;
}

const addColumn = (name: string, earlier: string[] = []) => [...earlier, name];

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
  if (reading.traffic.length === 0)
    throw new Failure(`found no requests. ${skipped ?? 'The input is empty, or has only a header.'}`);
  print(options, await makeReport(reading, limits, options.top), describeReport);
  if (skipped && options.json) warn(skipped);
}

export function addReplay(program: Command): void {
  program
    .command('replay')
    .summary('try a limit on past traffic')
    .description(
      'Shows what a limit would have done to past traffic. It reads Common and Combined access logs, ' +
        'JSON Lines and CSV, gzipped or not, in any order of time. It needs no Redis.',
    )
    .argument('[file...]', 'the traffic; - or none for standard input')
    .requiredOption(
      '-l, --limit <limit>',
      'such as 100/60, 100/min or 300k/1h; repeat for more windows',
      addLimit,
    )
    .option('--burst <count>', 'try a token bucket that holds this many and refills at --limit', readCount)
    .option('--time <column>', 'when a request came (default: the obvious column)', addColumn)
    .option('--id <column>', "whose it was (default: a log's address; a table is one id)", addColumn)
    .option('--cost <column>', 'what it cost; several, with commas, are added (default: 1)', addColumn)
    .option('--top <count>', 'how many of the most denied ids to show', wholeNumberUpTo(1000), 10)
    .option('--ipv6-subnet <bits>', 'the size of one IPv6 client (default: 56)', wholeNumberUpTo(128))
    .addOption(new Option('--date-order <order>', 'how to read 01/02/2024').choices(['dmy', 'mdy']))
    .addOption(new Option('--time-unit <unit>', 'of times that are numbers').choices(['s', 'ms', 'us', 'ns']))
    .addOption(new Option('--decimal <mark>', 'how to read a cost of 1.000').choices(['point', 'comma']))
    .addHelpText(
      'after',
      examples(
        'replay access.log access.log.*.gz --limit 100/min',
        'replay access.log -l 10/s -l 1000/h --id address,path',
        'replay access.log -l 10/s --burst 50',
        'replay app.jsonl -l 100/60 --id req.headers.x-api-key --json',
        'replay usage.csv -l 300k/min --cost tokens_in,tokens_out',
      ),
    )
    .action((files: string[], _, command: Command) => replay(files, command.optsWithGlobals()));
}
