// Runs the tests that depend on the server against each supported one, from conda-forge.

const fs = require('node:fs');
const path = require('node:path');
const { fail, output, requireFromCondaForge, run, runPackageBin } = require('./shell');
const { provideTwemproxy } = require('./toolchains');

const SERVERS = ['redis-server=6.2', 'redis-server=7', 'redis-server=8', 'valkey-server'];
const SUITES =
  '__test__/(limiter|waiting|fetch|bucket|quota|overrides|redis|clients|concurrency|prefetch|denials|docs/acl|cli/(doctor|redis))';
const chosen = process.argv.length > 2 ? process.argv.slice(2) : SERVERS;

run(process.execPath, ['scripts/build.js', '--wasm']);
provideTwemproxy();
for (const server of chosen) {
  const bin = requireFromCondaForge(server.replace('=', '-'), [server]);
  const program = path.join(bin, server.split('=')[0]);
  if (!fs.existsSync(program)) fail(`${server} has no ${program}`);
  console.log(`\n${output(program, ['--version'])}`);
  const env = { ...process.env, TEST_REDIS_SERVER: program };
  runPackageBin('jest', 'jest', [SUITES], {
    env,
    stdio: 'inherit',
  });
}
