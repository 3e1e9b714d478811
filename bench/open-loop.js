// One process of trials/fleet.js. It makes its calls on time, whether or not the last were answered.

const assert = require('node:assert');
const { once } = require('node:events');
const { setImmediate: nextTurn, setTimeout: sleep } = require('node:timers/promises');
const { CONTENDERS } = require('./contenders');
const { newAndReturning, zipf } = require('./ids');
const { isSettled } = require('./settled');

const { name, seed, processCount, idCount, perSecond, warmUpMs, measureMs, keepsTimes, ...settings } =
  JSON.parse(process.argv[2]);
const callsIn = (ms) => Math.floor((ms * perSecond) / 1000);
const total = callsIn(warmUpMs + measureMs);
const seen = { calls: 0, admitted: 0, local: 0, latencies: [] };
const byId = Array.from({ length: keepsTimes ? idCount : 0 }, () => ({ calls: 0, admissions: [] }));

/** An id returns to any of the processes, as it does behind a load balancer. */
function ownShareOfFleet() {
  const indexOf = newAndReturning(total * processCount, perSecond * processCount);
  return (number) => indexOf(number * processCount + seed);
}
const indexOf = idCount ? zipf(idCount, seed) : ownShareOfFleet();

async function request({ call, allowed }, number) {
  // A server gets each request in a callback of its own.
  await nextTurn();
  const [index, start, sentAt] = [indexOf(number), Date.now(), performance.now()];
  const answer = call(`user:${index}`);
  const isLocal = await isSettled(answer);
  const isAllowed = allowed(await answer);
  const [answeredAt, end] = [performance.now(), Date.now()];
  if (number < callsIn(warmUpMs)) return;
  seen.calls++;
  seen.latencies.push(answeredAt - sentAt);
  if (keepsTimes) byId[index].calls++;
  if (!isAllowed) return;
  seen.admitted++;
  if (isLocal) seen.local++;
  if (keepsTimes) byId[index].admissions.push({ start, end });
}

async function main() {
  process.on('disconnect', () => process.exit());
  const contender = await CONTENDERS[name](settings);
  await contender.call('warm-up');
  process.send('ready');
  await once(process, 'message');

  const start = performance.now();
  let [sent, answered, cpuBefore] = [0, 0, undefined];
  while (answered < total) {
    const due = Math.min(total, callsIn(performance.now() - start));
    if (due > callsIn(warmUpMs)) cpuBefore ??= process.cpuUsage();
    while (sent < due) request(contender, sent++).then(() => answered++);
    await sleep(1);
  }
  const [elapsedMs, { user, system }] = [performance.now() - start - warmUpMs, process.cpuUsage(cpuBefore)];
  assert.ok(!contender.limiter?.stats().degraded, 'decisions were degraded');
  process.send({ ...seen, byId, elapsedMs, cpuMicros: user + system });
}

main();
