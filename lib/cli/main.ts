#!/usr/bin/env node

// The `sliding-limiter` command. The library imports nothing from this folder.

import { Command, CommanderError } from 'commander';
import { messageOf } from '../common/errors';
import { addChanges } from './commands/change';
import { addDoctor } from './commands/doctor';
import { addGrant } from './commands/grant';
import { addInspect } from './commands/inspect';
import { addList } from './commands/list';
import { addOverrides } from './commands/override';
import { addReplay } from './commands/replay';
import { addTop } from './commands/top';
import { addUsage } from './commands/usage';
import { FAILED, Failure, MISUSED } from './failure';
import { examples } from './output/print';
import { escapedLines, withoutPasswords } from './output/text';

/** Each adds itself with `program.command()`, and so inherits the settings below. */
const COMMANDS = [
  addDoctor,
  addList,
  addTop,
  addInspect,
  addChanges,
  addOverrides,
  addGrant,
  addUsage,
  addReplay,
];

function complain(message: string): void {
  process.stderr.write(`${escapedLines(withoutPasswords(message).trimEnd())}\n`);
}

function makeProgram(): Command {
  const program = new Command('sliding-limiter')
    .description('Tools for the people who run a rate limiter.')
    .version(require('../../package.json').version, '-V, --version', 'show the version')
    .option('--redis <url>', 'the Redis to connect to (default: REDIS_URL)')
    .option('--prefix <prefix>', "the limiters' key prefix (default: sl:)")
    .option('--name <name>', 'only the limiter of this name')
    .option('--json', 'print JSON, for scripts')
    .helpOption('-h, --help', 'show help')
    .helpCommand('help [command]', "show a command's options and examples")
    .addHelpText(
      'after',
      examples(
        'doctor --redis redis://10.0.0.5:6379',
        'top --denied',
        'unblock customer-42 --name api',
        'replay access.log --limit 100/min',
        'help top',
      ),
    )
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ outputError: complain })
    .showHelpAfterError('Add --help for the options and examples.')
    .exitOverride();
  for (const addCommand of COMMANDS) addCommand(program);
  return program;
}

function onOutputError(error: NodeJS.ErrnoException): void {
  // A reader such as `head` has seen enough.
  if (error.code === 'EPIPE') process.exit();
  complain(`error: cannot write the output: ${error.message}`);
  process.exit(FAILED);
}

async function main(): Promise<void> {
  process.stdout.on('error', onOutputError);
  process.stderr.on('error', () => {});
  try {
    await makeProgram().parseAsync();
  } catch (error) {
    if (error instanceof CommanderError) {
      process.exitCode = error.exitCode === 0 ? 0 : MISUSED;
    } else {
      complain(`error: ${messageOf(error)}`);
      process.exitCode = error instanceof Failure ? error.exitCode : FAILED;
    }
  }
}

void main();
