// One in-memory contender on 10,000 ids, awaited, in the steady state.

const assert = require('node:assert');
const { setImmediate: nextTurn } = require('node:timers/promises');
const { assertCounts, MEASURE_MS, noCalls, WARM_UP_MS, WINDOW_MS } = require('../steady-state');

const LIMIT = 100_000;
const ID_COUNT = 10_000;
const [BUCKET, QUOTA] = ['sliding-limiter, a bucket', 'sliding-limiter, a quota'];

/** A server reads each id from a request, so the string is new, and no Map finds its hash worked out. */
const freshId = (index) => `user:${index}`;

const counting = (limiter) => [(id) => limiter.consume(id), (decision) => decision.count];
const ours = (RateLimiter, more) =>
  counting(new RateLimiter(LIMIT, WINDOW_MS / 1000, { store: 'memory', ...more }));

/** Each gives `call(id)`, and a function that reads the count from its result. */
const CONTENDERS = {
  'sliding-limiter': () => ours(require('../..')),
  [BUCKET]: () => ours(require('../..'), { algorithm: 'bucket' }),
  [QUOTA]: () => counting(new (require('../..').Quota)(LIMIT, 'month', { store: 'memory', name: 'calls' })),
  'sliding-limiter/wasm': () => ours(require('../../dist/entries/wasm')),
  'rolling-rate-limiter': () => {
    const limiter = new (require('rolling-rate-limiter').InMemoryRateLimiter)({
      interval: WINDOW_MS,
      maxInInterval: LIMIT,
    });
    return [(id) => limiter.limitWithInfo(id), (info) => LIMIT - info.actionsRemaining];
  },
  'express-rate-limit (fixed window)': () => {
    const store = new (require('express-rate-limit').MemoryStore)();
    store.init({ windowMs: WINDOW_MS });
    return [(id) => store.increment(id), (result) => result.totalHits];
  },
  '@joint-ops/hitlimit (fixed window)': async () => {
    const store = (await import('@joint-ops/hitlimit/stores/memory')).memoryStore();
    return [(id) => store.hit(id, WINDOW_MS, LIMIT), (result) => result.count];
  },
};

module.exports = async ({ name }) => {
  const [call, countOf] = await CONTENDERS[name]();
  const watched = noCalls();

  /** Resolves to the calls made in a millisecond. */
  async function run(ms) {
    let [calls, wrong] = [0, 0];
    const start = performance.now();
    while (performance.now() - start < ms) {
      watched.sentAt.push(performance.now());
      watched.count.push(countOf(await call(freshId(0))));
      watched.answeredAt.push(performance.now());
      const passes = watched.allowed.push(true);
      for (let index = 1; index < ID_COUNT; index++) {
        const count = countOf(await call(freshId(index)));
        if (!(count >= 1 && count <= passes)) wrong++;
      }
      calls += ID_COUNT;
      // A store's timers are part of its work.
      await nextTurn();
    }
    assert.strictEqual(wrong, 0, 'counts are wrong');
    return calls / (performance.now() - start);
  }

  await run(WARM_UP_MS);
  const perMs = await run(MEASURE_MS);
  if (name === QUOTA) assert.strictEqual(watched.count.at(-1), watched.count.length);
  else if (name !== BUCKET && !name.includes('fixed window')) assertCounts(watched, WINDOW_MS);
  return { rate: perMs * 1000, nanos: 1e6 / perMs };
};
module.exports.NAMES = Object.keys(CONTENDERS);
