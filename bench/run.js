// Runs every contender in turns, each in a fresh process, and prints Markdown tables.
//
//   npm run bench -- [section ...] [--rounds 5] [--charts]
//
// --charts redraws the charts in docs/.

const os = require('node:os');
const { parseArgs } = require('node:util');
const { fail, installPackages, run } = require('../scripts/shell');
const { provideRedis } = require('../scripts/toolchains');

const SECTIONS = [
  'throughput',
  'shapes',
  'flood',
  'fastify',
  'cluster',
  'logs',
  'sizes',
  'memory',
  'startup',
  'boundary',
];

async function main() {
  const options = { rounds: { type: 'string', default: '5' }, charts: { type: 'boolean' } };
  const { values, positionals } = parseArgs({ options, allowPositionals: true });
  const rounds = Number(values.rounds);
  if (!(rounds >= 1) || positionals.some((name) => !SECTIONS.includes(name))) {
    fail(`Usage: npm run bench -- [${SECTIONS.join(' | ')} ...] [--rounds 5] [--charts]`);
  }
  run(process.execPath, ['scripts/build.js', '--wasm']);
  installPackages('bench');
  provideRedis();

  const { stopAll } = require('../__test__/support/cleanup');
  const { startRedis } = require('../__test__/support/redis');
  try {
    const redis = await startRedis();
    const cpus = os.cpus();
    const versions = `Node ${process.versions.node}, Redis ${await redis.info('redis_version')}`;
    console.log(`${cpus.length} × ${cpus[0].model}, ${versions}. Medians of ${rounds} rounds (least–most).`);
    for (const name of positionals.length > 0 ? positionals : SECTIONS) {
      await require(`./sections/${name}`)({ redis, rounds, charts: values.charts });
    }
  } finally {
    await stopAll();
  }
}

main().catch(fail);
