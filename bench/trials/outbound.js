// One contender in four processes that call a mock vendor as fast as they may, perhaps beside a rival app.

const assert = require('node:assert');
const { fork } = require('node:child_process');
const { once } = require('node:events');
const { setTimeout: sleep } = require('node:timers/promises');
const Redis = require('ioredis');
const vendors = require('../../__test__/support/vendors');
const { sizeAt } = require('../outbound/sizes');

const [PROCESSES, JITTER_MS, RIVAL_SHARE] = [4, 40, 0.4];
/** A bucket starts full, so use is measured after that is spent. Refusals count from the first call on. */
const [WARM_UP_MS, MEASURE_MS] = [3000, 14_000];
/** Calls come in bursts, a window apart. The measurement fades in and out, or one burst more or less would decide it. */
const FADE_MS = 4000;
const [ALL, SMALLER, LARGEST] = [
  [0, 1],
  [0, 0.9],
  [0.9, 1],
];
const RIVAL_BURST_MS = 100;

const sum = (items, amountOf) => items.reduce((total, item) => total + amountOf(item), 0);
const isServed = ({ status }) => status === 200;

/** Each gives the time of a rival's next call from that of its last. `gapMs` is what its share allows on average. */
const RIVALS = {
  steady: (time, gapMs) => time - gapMs * Math.log(1 - Math.random()),
  // A fixed window goes to whoever comes first, so this one spends its share just as each window starts.
  early(time, gapMs, windowMs) {
    const next = time + (gapMs * RIVAL_BURST_MS) / windowMs;
    return next % windowMs < RIVAL_BURST_MS ? next : Math.ceil(next / windowMs) * windowMs;
  },
};

async function runRival(kind, served, { limit, tokenLimit, windowMs }, until) {
  for (let time = Date.now(); time < until; ) {
    const tokens = sizeAt(Math.random());
    time = RIVALS[kind](
      time,
      (windowMs * (tokenLimit ? tokens / tokenLimit : 1 / limit)) / RIVAL_SHARE,
      windowMs,
    );
    await sleep(Math.max(0, time - Date.now()));
    await served.call(tokens, 'rival');
  }
}

/** With `isSplit`, one process makes only the largest tenth of the requests, and the others only the rest. */
module.exports = async ({ vendor, rival, isSplit, ...settings }) => {
  await new Redis(settings.redis).flushall();
  const served = await vendors.serveVendor(await vendors[vendor.kind](vendor), { jitterMs: JITTER_MS });
  const children = Array.from({ length: PROCESSES }, (_, seed) => {
    const shares = isSplit ? (seed === 0 ? LARGEST : SMALLER) : ALL;
    const input = JSON.stringify({ ...settings, vendor, seed, shares, url: served.url });
    const child = fork(require.resolve('../outbound/worker'), [input], {
      execArgv: [],
      stdio: ['ignore', 2, 2, 'ipc'],
    });
    return child.on('exit', (code, signal) => assert.fail(`a process ended with ${code ?? signal}`));
  });
  await Promise.all(children.map((child) => once(child, 'message')));
  for (const child of children) child.send('start');
  const from = Date.now() + WARM_UP_MS;
  if (rival) runRival(rival, served, vendor, from + MEASURE_MS);
  await sleep(WARM_UP_MS + MEASURE_MS + JITTER_MS);

  const ours = served.calls.filter(({ caller }) => caller !== 'rival');
  const measured = served.calls.filter(isServed);
  const capacity = ((vendor.tokenLimit ?? vendor.limit) * (MEASURE_MS - FADE_MS)) / vendor.windowMs;
  const weightAt = (time) =>
    Math.max(0, Math.min(1, (time - from) / FADE_MS, (from + MEASURE_MS - time) / FADE_MS));
  const percentOf = (calls) =>
    (100 * sum(calls, ({ at, tokens }) => weightAt(at) * (vendor.tokenLimit ? tokens : 1))) / capacity;
  return {
    refused: (100 * ours.filter((call) => !isServed(call)).length) / ours.length,
    used: percentOf(measured),
    byRival: percentOf(measured.filter(({ caller }) => caller === 'rival')),
    byLargest: percentOf(
      measured.filter(({ tokens, caller }) => caller !== 'rival' && tokens >= sizeAt(LARGEST[0])),
    ),
  };
};
