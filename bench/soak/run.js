// Drives 4 processes while they are frozen and killed, and Redis is frozen, killed, failed over and
// resharded. It checks what they report of each kind of limit, of waiters and of budgets.

const { parseArgs } = require('node:util');
const { fail, run } = require('../../scripts/shell');
const { provideRedis } = require('../../scripts/toolchains');

/** A shorter run may end before every topology has had a fault. */
const LEAST_MINUTES = 2;
const USAGE = `Usage: npm run soak -- [minutes, at least ${LEAST_MINUTES}] [--no-build]`;
const REST_MS = 5000;
const CHECK_EVERY_MS = 10_000;
const AUDIT_EVERY_MS = 1000;
/** Enough for every limit to fill again after the last fault, with one to spare. */
const CALM_SURGES = 3;

function readArguments() {
  try {
    const options = { 'no-build': { type: 'boolean' } };
    const { values, positionals } = parseArgs({ options, allowPositionals: true });
    const minutes = Number(positionals[0] ?? 10);
    return minutes >= LEAST_MINUTES ? { minutes, isBuilt: values['no-build'] } : fail(USAGE);
  } catch (error) {
    return fail(`${error.message}\n\n${USAGE}`);
  }
}

/** Resolves to the failures. */
async function soak(minutes) {
  const { sleep } = require('../../__test__/support/util');
  const { PREFETCH_MS, SURGE_MS } = require('./plan');
  const { faults, targets } = await require('./faults').startServers();
  const judge = new (require('./judge').Judge)(targets);
  const crew = require('./crew').startCrew(targets, judge);
  const checking = setInterval(() => judge.checkLimits(), CHECK_EVERY_MS).unref();
  let isAuditing = true;
  const auditing = (async () => {
    while (isAuditing) await judge.checkBudgets().then(() => sleep(AUDIT_EVERY_MS));
  })();
  const deadline = Date.now() + minutes * 60_000;

  /** Resolves to how many of the faults it caused. */
  async function harmInTurn(list, pauseMs) {
    let count = 0;
    for (await sleep(pauseMs()); Date.now() < deadline; await sleep(pauseMs())) {
      const { name, topology, losesData, deploys, run: harm } = list[count++ % list.length];
      console.log(
        `${Math.round((deadline - Date.now()) / 1000)} s left: ${name} (${topology ?? 'a process'})`,
      );
      await (losesData ? judge.excusing(topology, harm) : harm());
      if (deploys) await crew.deploy();
    }
    return count;
  }

  // A process is hit early in a surge, while it holds lots of an id that is about to be full.
  const untilSurgeMs = () => SURGE_MS - (Date.now() % SURGE_MS) + PREFETCH_MS;
  const counts = await Promise.all([
    harmInTurn(faults, () => REST_MS),
    harmInTurn(crew.faults, untilSurgeMs),
  ]);
  const calmAt = Date.now();
  await sleep(CALM_SURGES * SURGE_MS);
  await crew.stop(calmAt);
  clearInterval(checking);
  isAuditing = false;
  await auditing;
  await judge.conclude(calmAt);
  console.log(`Faults: ${counts[0]} of Redis, ${counts[1]} of processes`);
  return judge.failures;
}

async function main() {
  const { minutes, isBuilt } = readArguments();
  if (!isBuilt) run(process.execPath, ['scripts/build.js']);
  provideRedis();
  const failures = await soak(minutes).finally(require('../../__test__/support/cleanup').stopAll);
  if (failures.size > 0) fail(`\nThe soak failed:\n${[...failures].join('\n')}`);
}

main().catch(fail);
