// Runs every contender in turns, each in a fresh process, and prints Markdown tables.

const os = require('node:os');
const { parseArgs } = require('node:util');
const { fail, installPackages, run } = require('../scripts/shell');
const { provideRedis } = require('../scripts/toolchains');
const { printTable } = require('./rounds');

/** Each is a file of sections/. It may have `ROWS`, and may resolve to lines for the summary. */
const SECTIONS = [
  'fleet',
  'instructions',
  'steady',
  'shapes',
  'clients',
  'memory',
  'prefetch',
  'metering',
  'scale',
  'outbound',
  'sizes',
  'fastify',
  'logs',
  'startup',
  'boundary',
  'replay',
];

const USAGE = `Usage: npm run bench -- [section[:row,row] ...] [options]

Sections: ${SECTIONS.join(', ')}. Many have rows, such as steady:512.

  --rounds N    how often each trial runs (default 3)
  --only REGEX  run only those peers whose names match; --only none runs no peer
  --no-build    measure the build that is there
  --charts      redraw the charts in docs/internals/`;

function readArguments() {
  const options = {
    rounds: { type: 'string', default: '3' },
    only: { type: 'string', default: '' },
    'no-build': { type: 'boolean' },
    charts: { type: 'boolean' },
    help: { type: 'boolean' },
  };
  try {
    const { values, positionals } = parseArgs({ options, allowPositionals: true });
    const chosen = (positionals.length > 0 ? positionals : SECTIONS).map((word) => word.split(':'));
    const unknown = chosen.find(([name]) => !SECTIONS.includes(name));
    if (unknown) throw new Error(`There is no section '${unknown[0]}'.`);
    if (!/^[1-9]\d*$/.test(values.rounds)) throw new Error('--rounds takes a whole number from 1.');
    return { ...values, chosen, rounds: Number(values.rounds), only: new RegExp(values.only) };
  } catch (error) {
    return fail(`${error.message}\n\n${USAGE}`);
  }
}

function loadSection([name, rowList]) {
  const section = require(`./sections/${name}`);
  const all = section.ROWS ?? [];
  const rows = rowList?.split(',').map((key) => all.find((row) => row.key === key)) ?? all;
  if (rows.includes(undefined))
    fail(`The rows of ${name} are: ${all.map(({ key }) => key).join(', ') || 'none'}.`);
  return { section, rows };
}

async function main() {
  const { chosen, rounds, only, charts, 'no-build': isBuilt, help } = readArguments();
  if (help) return console.log(USAGE);
  if (!isBuilt) run(process.execPath, ['scripts/build.js', '--wasm']);
  installPackages('bench');
  provideRedis();
  const sections = chosen.map(loadSection);

  const { stopAll } = require('../__test__/support/cleanup');
  const { startRedis } = require('../__test__/support/redis');
  try {
    const redis = await startRedis();
    const cpus = os.cpus();
    const versions = `Node ${process.versions.node}, Redis ${await redis.info('redis_version')}`;
    console.log(`${cpus.length} × ${cpus[0].model}, ${versions}. Medians of ${rounds} rounds (least–most).`);
    const summary = [];
    for (const { section, rows } of sections) {
      summary.push(...((await section({ redis, rounds, rows, only, charts })) ?? []));
    }
    if (summary.length > 0) printTable('Summary', ['Work', 'Ours', 'Against'], summary);
  } finally {
    await stopAll();
  }
}

main().catch(fail);
