// A Redis under callgrind, which counts its instructions. Unlike time, they do not swing with the machine.

const fs = require('node:fs');
const path = require('node:path');
const { startRedis } = require('../__test__/support/redis');
const { tempFolder } = require('../__test__/support/util');
const { provide } = require('../scripts/toolchains');

/** Resolves to the server, and `instructionsOf(task)`, which resolves to what it ran during the task. */
async function startCountedRedis(config = []) {
  provide('valgrind', { conda: 'valgrind', apt: 'valgrind' });
  const file = path.join(tempFolder(), 'profile');
  // Each ECHO ends one numbered profile and starts the next.
  const launcher = [
    'valgrind',
    '--tool=callgrind',
    '--dump-before=echoCommand',
    `--callgrind-out-file=${file}`,
  ];
  // Redis's own housekeeping goes by the clock, so it would weigh fifty times as much here.
  const redis = await startRedis({ launcher, config: ['hz 1', 'dynamic-hz no', ...config] });
  let profiles = 0;
  async function endProfile() {
    await redis.client.echo('');
    return `${file}.${++profiles}`;
  }
  async function instructionsOf(task) {
    await endProfile();
    await task();
    const profile = await endProfile();
    return { profile, instructions: Number(/^totals: (\d+)/m.exec(fs.readFileSync(profile, 'utf8'))[1]) };
  }
  return { redis, instructionsOf };
}

module.exports = { startCountedRedis };
