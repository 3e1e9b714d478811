// One contender under a closed loop of calls on Redis. By default it is in the steady state.

const assert = require('node:assert');
const { setImmediate: nextTurn } = require('node:timers/promises');
const { CONTENDERS } = require('../contenders');
const { idsOf, inRotation, zipf } = require('../ids');
const { redisUsage } = require('../redis-usage');
const { assertCounts, MEASURE_MS, noCalls, WARM_UP_MS, WINDOW_MS } = require('../steady-state');
const { storedEntries } = require('../stored');

/** Reading the clock for every call would cost the fastest contenders a tenth of their time. */
const TIMED_EVERY = 7;
/** How many ids have their counts checked, and their logs looked at. */
const WATCHED = 8;

class Load {
  calls = 0;
  admitted = 0;
  /** Every reading of the clock. A watched call notes the last before it and the first after it. */
  #readings = [];
  #watched;

  constructor(contender, { inFlight, idCount, isZipf, yields, watchedCount }) {
    Object.assign(this, { contender, inFlight, yields });
    this.ids = idsOf(idCount);
    this.indexOf = isZipf ? zipf(idCount) : inRotation(this.ids);
    this.#watched = this.ids.slice(0, watchedCount).map(noCalls);
  }

  /** Resolves to the sorted latencies of some of the calls. */
  async run(ms) {
    const { call, allowed, countOf } = this.contender;
    const [{ ids, indexOf, yields }, readings, watched, latencies] = [
      this,
      this.#readings,
      this.#watched,
      [],
    ];
    const deadline = this.#readClock() + ms;
    const loop = async () => {
      while (readings[readings.length - 1] < deadline) {
        const number = this.calls++;
        const index = indexOf(number);
        const start = number % TIMED_EVERY === 0 ? this.#readClock() : 0;
        const readingBefore = readings.length - 1;
        let result;
        try {
          result = await call(ids[index], index);
        } catch (thrown) {
          if (thrown instanceof Error) throw thrown;
          result = thrown;
        }
        const isAllowed = allowed(result);
        if (isAllowed) this.admitted++;
        if (index < watched.length && (isAllowed || start > 0)) {
          const calls = watched[index];
          calls.sentAt.push(readingBefore);
          calls.answeredAt.push(readings.length);
          calls.allowed.push(isAllowed);
          calls.count.push(countOf(result));
        }
        if (start > 0) latencies.push(this.#readClock() - start);
        if (yields) await nextTurn();
      }
    };
    await Promise.all(Array.from({ length: this.inFlight }, loop));
    this.#readClock();
    return Float64Array.from(latencies).sort();
  }

  #readClock() {
    const now = performance.now();
    this.#readings.push(now);
    return now;
  }

  /** A bucket has given back no more than its rate allows. */
  assertRefill(limit) {
    for (const { sentAt, answeredAt, count } of this.#watched) {
      const spanMs = this.#readings[answeredAt.at(-1)] - this.#readings[sentAt[0]];
      const least = Math.max(1, count.length - (limit * (spanMs + 1)) / WINDOW_MS);
      assert.ok(least <= count.at(-1) && count.at(-1) <= count.length, `a bucket counts ${count.at(-1)}`);
    }
  }

  /** `limit` is given where it is the only cause of a denial. */
  assertCounts(limit) {
    const times = (readings) => readings.map((reading) => this.#readings[reading]);
    for (const { sentAt, answeredAt, allowed, count } of this.#watched) {
      assertCounts({ sentAt: times(sentAt), answeredAt: times(answeredAt), allowed, count }, WINDOW_MS);
      if (limit === undefined) continue;
      const fits = (units, call) => (allowed[call] ? units <= limit : units === limit);
      assert.ok(count.every(fits), 'a verdict does not fit its count');
    }
  }
}

/** The mean entries of the watched ids' logs. */
async function logsOf(admin) {
  const keys = await admin.keys(`*:user:[0-${WATCHED - 1}]`);
  const logs = await Promise.all(keys.map((key) => storedEntries(admin, key, WINDOW_MS)));
  const mean = (kind) => logs.reduce((sum, log) => sum + log[kind], 0) / logs.length;
  return { liveEntries: mean('live'), expiredEntries: mean('expired') };
}

/** For a window that outlasts the trial. Closing gives back what was charged ahead and not used. */
async function assertCharged({ contender, ids, admitted }, name, settings) {
  await contender.limiter.close();
  const { limiter } = await CONTENDERS[name](settings);
  const decisions = await Promise.all(ids.map((id) => limiter.peek(id)));
  const charged = decisions.reduce((sum, { count }) => sum + count, 0);
  assert.strictEqual(charged, admitted, `Redis holds ${charged} hits for ${admitted} admissions`);
}

/**
 * With `hitsPerId`, it calls only as many of the ids as get about that many hits in a window.
 * With `yields`, each call waits for a turn of the event loop, as a server's requests do. Without it,
 * a contender that answers by itself reads no reply until all its loops wait for one.
 */
module.exports = async ({
  name,
  urls,
  inFlight = 512,
  idCount = 10_000,
  isZipf = false,
  yields = false,
  hitsPerId,
  limit = 1e9,
  seconds = WINDOW_MS / 1000,
  mayDeny = false,
  warmUpMs = WARM_UP_MS,
  measureMs = MEASURE_MS,
  showLogs = false,
  ...more
}) => {
  const admins = urls.map((url) => new (require('ioredis'))(url));
  await Promise.all(admins.map((admin) => admin.flushall()));
  const settings = { url: urls[0], limit, seconds, idCount, ...more };
  const contender = await CONTENDERS[name](settings);
  const isQuota = contender.limiter?.period !== undefined;
  const isSteady = seconds * 1000 === WINDOW_MS && !isQuota;
  const watchedCount = contender.limiter && isSteady ? WATCHED : 0;
  const load = new Load(contender, { inFlight, idCount, isZipf, yields, watchedCount });

  async function measure(ms) {
    const [{ calls: callsBefore, admitted }, redisBefore] = [load, await redisUsage(admins)];
    const [cpuBefore, start] = [process.cpuUsage(), performance.now()];
    const latencies = await load.run(ms);
    const [elapsedMs, cpu] = [performance.now() - start, process.cpuUsage(cpuBefore)];
    const calls = load.calls - callsBefore;
    const redisAfter = await redisUsage(admins);
    return {
      rate: (calls / elapsedMs) * 1000,
      p99Ms: latencies[Math.floor(latencies.length * 0.99)],
      nodeMicros: (cpu.user + cpu.system) / calls,
      redisMicros: (redisAfter.micros - redisBefore.micros) / calls,
      scriptCalls: (redisAfter.scriptCalls - redisBefore.scriptCalls) / calls,
      deniedPercent: 100 * (1 - (load.admitted - admitted) / calls),
    };
  }

  await load.run(warmUpMs);
  if (hitsPerId) {
    const { rate } = await measure(WINDOW_MS / 2);
    load.ids.length = Math.min(idCount, Math.ceil((rate * WINDOW_MS) / 1000 / hitsPerId));
    await load.run(warmUpMs);
  }
  const figures = await measure(measureMs);
  const logs = showLogs ? await logsOf(admins[0]) : {};

  if (!mayDeny) assert.strictEqual(load.admitted, load.calls, 'the limit was reached');
  if (contender.limiter) {
    assert.strictEqual(contender.limiter.stats().degraded, 0, 'decisions were degraded');
    if (more.algorithm === 'bucket') load.assertRefill(limit);
    else if (isSteady) load.assertCounts(more.windows ? undefined : limit);
    else await assertCharged(load, name, settings);
  }
  return { ...figures, ...logs, ids: load.ids.length };
};
