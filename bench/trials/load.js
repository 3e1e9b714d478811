// One contender under a closed loop of calls on Redis.

const assert = require('node:assert');
const { CONTENDERS } = require('../contenders');

const WARM_UP_MS = 1200;
const MEASURE_MS = 1500;
/** Reading the clock for every call would cost the fastest contenders a tenth of their time. */
const TIMED_EVERY = 7;

async function redisCpuSeconds(clients) {
  const texts = await Promise.all(clients.map((client) => client.info('cpu')));
  const fields = [...texts.join('').matchAll(/used_cpu_(?:sys|user):([\d.]+)/g)];
  return fields.reduce((sum, [, seconds]) => sum + Number(seconds), 0);
}

module.exports = async ({
  name,
  urls,
  inFlight,
  idCount = 10_000,
  limit = 100_000,
  seconds = 60,
  ...more
}) => {
  const admins = urls.map((url) => new (require('ioredis'))(url));
  await Promise.all(admins.map((admin) => admin.flushall()));
  const { call, allowed, limiter } = await CONTENDERS[name]({ url: urls[0], limit, seconds, ...more });
  const ids = Array.from({ length: idCount }, (_, index) => `user:${index}`);
  let [calls, admitted] = [0, 0];

  async function drive(loops, isDone) {
    const latencies = [];
    let done = false;
    async function loop() {
      while (!done) {
        const number = calls++;
        const start = number % TIMED_EVERY === 0 ? performance.now() : 0;
        let result;
        try {
          result = await call(ids[number % idCount]);
        } catch (thrown) {
          if (thrown instanceof Error) throw thrown;
          result = thrown;
        }
        if (allowed(result)) admitted++;
        if (start > 0) {
          const end = performance.now();
          latencies.push(end - start);
          done ||= isDone(end);
        }
      }
    }
    await Promise.all(Array.from({ length: loops }, loop));
    return Float64Array.from(latencies).sort();
  }
  const during = (ms) => {
    const deadline = performance.now() + ms;
    return (now) => now > deadline;
  };

  await drive(64, () => calls > idCount);
  await drive(inFlight, during(WARM_UP_MS));
  const [callsBefore, redisBefore] = [calls, await redisCpuSeconds(admins)];
  const [cpuBefore, start] = [process.cpuUsage(), performance.now()];
  const latencies = await drive(inFlight, during(MEASURE_MS));
  const [elapsedMs, cpu, measured] = [
    performance.now() - start,
    process.cpuUsage(cpuBefore),
    calls - callsBefore,
  ];
  const redisSeconds = (await redisCpuSeconds(admins)) - redisBefore;

  if (!more.mayDeny) assert.strictEqual(admitted, calls, 'the limit was reached');
  if (limiter) {
    assert.strictEqual(limiter.stats().degraded, 0, 'decisions were degraded');
    if (idCount === 1) assert.strictEqual(admitted, limit);
    if (seconds >= 60) {
      const usages = await Promise.all(ids.map((id) => limiter.peek(id)));
      const counted = usages.reduce((sum, { windows }) => sum + windows.at(-1).count, 0);
      assert.strictEqual(counted, admitted, 'Redis holds another count than was charged');
    }
  }
  return {
    rate: (measured / elapsedMs) * 1000,
    p99Ms: latencies[Math.floor(latencies.length * 0.99)],
    nodeMicros: (cpu.user + cpu.system) / measured,
    redisMicros: (redisSeconds * 1e6) / measured,
  };
};
