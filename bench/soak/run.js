// Drives 4 processes while Redis is frozen, killed, failed over and resharded, then checks what
// they recorded.
//
//   npm run soak -- [minutes]

const assert = require('node:assert');
const { fork } = require('node:child_process');
const { once } = require('node:events');
const { fail, run } = require('../../scripts/shell');
const { provideRedis } = require('../../scripts/toolchains');

const LOAD = { limit: 20, seconds: 2, ids: 20, loops: 16 };
const WINDOW_MS = LOAD.seconds * 1000;
const WORKERS = 4;
/** The default timeout is 500 ms, and a dozen servers share the machine. */
const HUNG_MS = 2000;
const MAX_GROWTH = 1.15;

/**
 * Each admission happened between its call's start and end, so those that start and end within one
 * window were admitted within it. Returns how many each such span holds.
 */
function spanCounts(admissions, losses) {
  const byKey = {};
  for (const admission of admissions) {
    const key = admission.slice(0, 2).join();
    byKey[key] ??= [];
    byKey[key].push(admission);
  }
  return Object.values(byKey).flatMap((list) => {
    list.sort((a, b) => a[2] - b[2]);
    return list.flatMap(([topology, , start], index) => {
      const end = start + WINDOW_MS;
      if (losses.some((loss) => loss.topology === topology && loss.start < end && start < loss.end))
        return [];
      return list.slice(index, index + 4 * LOAD.limit).filter((other) => other[3] < end).length;
    });
  });
}

function judge(histories, losses, faultCount) {
  const reports = histories.flat();
  const total = (field) => reports.reduce((sum, report) => sum + report[field], 0);
  const longestMs = Math.max(...reports.map((report) => report.longestMs));
  const counts = spanCounts(
    reports.flatMap((report) => report.admissions),
    losses,
  );
  const fullest = counts.reduce((a, b) => Math.max(a, b), 0);
  const peakMegabytes = (third) => {
    const parts = histories.flatMap((list) =>
      list.slice((list.length * third) / 3, (list.length * (third + 1)) / 3),
    );
    return Math.round(Math.max(...parts.map(({ rss }) => rss)) / 1e6);
  };
  const peaks = [0, 1, 2].map(peakMegabytes);
  console.log(`\n${total('calls')} calls through ${faultCount} faults, ${total('degraded')} degraded`);
  console.log(`Longest call: ${longestMs} ms`);
  console.log(`Fullest of ${counts.length} spans in which Redis kept its data: ${fullest} of ${LOAD.limit}`);
  console.log(`Peak resident memory of a process in each third of the run: ${peaks.join(', ')} MB`);
  assert.ok(longestMs < HUNG_MS, 'a call hung');
  assert.strictEqual(fullest, LOAD.limit, 'the fullest span must hold exactly the limit');
  assert.ok(peaks[2] <= peaks[1] * MAX_GROWTH, 'memory did not level off');
  for (const list of histories)
    assert.strictEqual(list.at(-1).degraded, 0, 'a process did not return to Redis');
}

async function soak(minutes) {
  const { stopLater } = require('../../__test__/support/cleanup');
  const { sleep } = require('../../__test__/support/util');
  const busyKeys = Array.from(
    { length: LOAD.ids },
    (_, id) => `sl:v1:${LOAD.limit}/${WINDOW_MS}:${WINDOW_MS}:${id}`,
  );
  const { faults, targets } = await require('./faults').startServers(busyKeys);
  const histories = Array.from({ length: WORKERS }, () => []);
  const workers = histories.map((history) => {
    const worker = fork(require.resolve('./worker'), [JSON.stringify({ ...LOAD, targets })]);
    stopLater(() => worker.kill());
    return worker.on('message', (report) => history.push(report));
  });
  const exits = Promise.all(workers.map((worker) => once(worker, 'exit')));

  const [losses, deadline] = [[], Date.now() + minutes * 60_000];
  let faultCount = 0;
  for (await sleep(5000); Date.now() < deadline; await sleep(5000)) {
    const { name, topology, losesData, run: harm } = faults[faultCount++ % faults.length];
    console.log(`${Math.round((deadline - Date.now()) / 1000)} s left: ${name} (${topology})`);
    const start = Date.now();
    await harm();
    if (losesData) losses.push({ topology, start, end: Date.now() });
  }
  for (const worker of workers) worker.send('stop');
  // A call that never settles keeps its process from ending.
  const codes = await Promise.race([exits, sleep(10_000, 'hung', { ref: false })]);
  assert.deepStrictEqual(codes, Array(WORKERS).fill([0, null]));
  judge(histories, losses, faultCount);
}

const minutes = Number(process.argv[2] ?? 10);
if (!(minutes >= 1)) fail('Usage: npm run soak -- [minutes, at least 1]');
run(process.execPath, ['scripts/build.js']);
provideRedis();
soak(minutes).finally(require('../../__test__/support/cleanup').stopAll).catch(fail);
