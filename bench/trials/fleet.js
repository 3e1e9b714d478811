// One contender in four processes, under an open loop of calls. With `idCount` the ids are Zipf, and
// otherwise new or returning. The calls are seeded, so every contender is offered the same ones.

const assert = require('node:assert');
const { fork } = require('node:child_process');
const { once } = require('node:events');
const { setTimeout: sleep } = require('node:timers/promises');
const Redis = require('ioredis');
const { fullestSpan } = require('../overlap');
const { redisUsage } = require('../redis-usage');
const { MEASURE_MS, WARM_UP_MS } = require('../steady-state');

const PROCESSES = 4;

const sum = (items, amountOf) => items.reduce((total, item) => total + amountOf(item), 0);

function startProcess(settings) {
  const child = fork(require.resolve('../open-loop'), [JSON.stringify(settings)], { execArgv: [] });
  return child.on('exit', (code, signal) => assert.fail(`a process ended with ${code ?? signal}`));
}

/** What the ids got, over all processes. */
function limitFigures(reports, { limit, seconds, measureMs }) {
  const windowMs = seconds * 1000;
  const ids = reports[0].byId.map((_, index) => ({
    calls: sum(reports, ({ byId }) => byId[index].calls),
    admissions: reports.flatMap(({ byId }) => byId[index].admissions),
  }));
  const fullest = (timesOf) =>
    Math.max(...ids.map(({ admissions }) => fullestSpan(admissions.map(timesOf), windowMs)));
  const overLimit = ids.filter(({ calls }) => calls > (limit * measureMs) / windowMs);
  assert.ok(overLimit.length > 0, 'no id was offered more than its limit');
  return {
    fullestByCall: fullest((call) => call),
    fullestByAnswer: fullest(({ end }) => ({ start: end, end })),
    admittedOverLimit: sum(overLimit, ({ admissions }) => admissions.length),
  };
}

module.exports = async ({
  perSecond,
  mayDeny = false,
  warmUpMs = WARM_UP_MS,
  measureMs = MEASURE_MS,
  ...more
}) => {
  const admin = new Redis(more.url);
  await admin.flushall();
  const share = { processCount: PROCESSES, perSecond: perSecond / PROCESSES };
  const settings = { ...more, ...share, warmUpMs, measureMs, keepsTimes: mayDeny };
  const children = Array.from({ length: PROCESSES }, (_, seed) => startProcess({ ...settings, seed }));
  const nextMessages = () => Promise.all(children.map(async (child) => (await once(child, 'message'))[0]));
  await nextMessages();
  const reporting = nextMessages();
  for (const child of children) child.send('start');
  await sleep(warmUpMs);
  const before = await redisUsage([admin]);
  const reports = await reporting;
  const after = await redisUsage([admin]);

  const total = (figure) => sum(reports, (report) => report[figure]);
  if (!mayDeny) assert.strictEqual(total('admitted'), total('calls'), 'the limit was reached');
  const latencies = Float64Array.from(reports.flatMap((report) => report.latencies)).sort();
  return {
    rate: sum(reports, ({ calls, elapsedMs }) => (calls / elapsedMs) * 1000),
    admitted: total('admitted'),
    localPercent: (100 * total('local')) / total('admitted'),
    p50Ms: latencies[latencies.length >> 1],
    p99Ms: latencies[Math.floor(latencies.length * 0.99)],
    nodeMicros: total('cpuMicros') / total('calls'),
    redisMicros: (after.micros - before.micros) / total('calls'),
    ...(mayDeny ? limitFigures(reports, settings) : {}),
  };
};
