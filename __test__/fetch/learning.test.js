// What it does with what it learns, in memory and under fake timers.

const { resetAll, useMemory } = require('sliding-limiter/testing');
const { TEST_MODE } = require('../../dist/store/memory/sharing');
const { stopLater } = require('../support/cleanup');
const { atOnce, seeded, until } = require('../support/util');
const vendors = require('../support/vendors');
const { fakeFetch, open, URL } = require('./support');

beforeEach(() => jest.useFakeTimers({ now: 1_900_000_000_000 }));
const START = 1_900_000_000_000;

/** Makes the calls at once, and gives the times at which they were sent. */
async function timesOf(count, answer, options, init) {
  const vendor = fakeFetch(answer);
  const fetch = open({ store: 'memory', fetch: vendor, ...options });
  await Promise.all([atOnce(count, () => fetch(URL, init)), jest.runAllTimersAsync()]);
  return vendor.times().map((time) => time - START);
}
const refusal = (headers) => ({ status: 429, headers });

test('the first call goes alone, and a vendor that shows no limit gets the rest at once', async () => {
  expect(await timesOf(4, () => ({ afterMs: 50 }))).toEqual([0, 50, 50, 50]);
});

test('a slow first answer does not hold up the others for long', async () => {
  const times = await timesOf(8, () => ({ afterMs: 30_000 }));
  expect(times.map((time) => Math.floor(time / 1000))).toEqual([0, 1, 2, 2, 3, 3, 3, 3]);
});

test('a refusal pauses the calls for as long as it says, and then one goes ahead', async () => {
  const times = await timesOf(4, (index) => (index === 0 ? refusal({ 'retry-after': 7 }) : { afterMs: 50 }));
  expect(times).toEqual([0, 7000, 7050, 7050]);
});

test('with no advice the pause doubles up to a minute, and a success ends that', async () => {
  const times = await timesOf(12, (index) => (index === 9 ? {} : refusal()), { concurrency: 1 });
  const pauses = times.slice(1).map((time, index) => (time - times[index]) / 1000);
  expect(pauses).toEqual([1, 2, 4, 8, 16, 32, 60, 60, 60, 0, 1]);
});

test.each([
  refusal({ 'retry-after': 99_999_999 }),
  { headers: { 'x-ratelimit-remaining': 0, 'x-ratelimit-reset': 99_999_999 } },
  {
    headers: {
      'x-ratelimit-limit-requests': 1,
      'x-ratelimit-remaining-requests': 0,
      'x-ratelimit-reset-requests': '900h',
    },
  },
])('%j holds calls up for an hour at most', async (answer) => {
  expect(await timesOf(2, (index) => (index === 0 ? answer : {}))).toEqual([0, 3_600_000]);
});

test("all of a window's limit is used, and nothing more until its reset", async () => {
  const decide = vendors.github({ limit: 100, windowMs: 100_000 });
  const times = await timesOf(105, () => ({ ...decide(), afterMs: 10 }));
  expect(times[95]).toBeLessThan(200);
  expect(times[99]).toBeLessThan(5000);
  expect(times[100]).toBe(100_000);
});

test('it learns from one refusal that a call counts as several', async () => {
  const decide = vendors.github({ limit: 100, windowMs: 10_000 });
  const statuses = [];
  const takeThirty = () => {
    const { headers } = decide();
    const fits = headers['x-ratelimit-remaining'] >= 29;
    statuses.push(fits ? 200 : 429);
    return { ...(fits ? Array.from({ length: 29 }, decide).at(-1) : { status: 429, headers }), afterMs: 10 };
  };
  const times = await timesOf(13, takeThirty);
  expect([statuses.filter((status) => status === 429).length, Math.floor(times.at(-1) / 10_000)]).toEqual([
    1, 3,
  ]);
});

test('slow answers leave most of a window in use', async () => {
  const decide = vendors.github({ limit: 20, windowMs: 5000 });
  const statuses = new Set();
  const times = await timesOf(200, () => {
    const answer = decide();
    statuses.add(answer.status);
    return { ...answer, afterMs: 4000 };
  });
  expect([...statuses]).toEqual([200]);
  expect(times.at(-1)).toBeLessThan(60_000);
});

test('the JSON body of a Request weighs as any other', async () => {
  const vendor = fakeFetch(() => vendors.openai({ limit: 9, tokenLimit: 1000, windowMs: 60_000 })(600));
  const fetch = open({ store: 'memory', fetch: vendor });
  const init = {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: '{"max_tokens":600}',
  };
  await fetch(URL, init);
  await Promise.all([
    fetch(new Request(URL, init)),
    until(() => fetch.stats().waiting).then(() => jest.runAllTimersAsync()),
  ]);
  expect(vendor.times()[1] - START).toBeGreaterThan(12_000);
});

test('headers tighten the limits, and never loosen them', async () => {
  const limits = [{ limit: 3, windowInSeconds: 10 }];
  const roomy = () => ({
    headers: { 'x-ratelimit-limit': 999, 'x-ratelimit-remaining': 900, 'x-ratelimit-reset': 1 },
  });
  expect(await timesOf(4, roomy, { limits })).toEqual([0, 0, 0, 10_500]);
  jest.setSystemTime(START);
  const spent = () => ({ headers: { 'x-ratelimit-remaining': 0, 'x-ratelimit-reset': 4 } });
  expect(await timesOf(2, spent, { limits, concurrency: 1 })).toEqual([0, 4000]);
});

test('a limit that the vendor no longer shows is forgotten', async () => {
  const once = { headers: { 'x-ratelimit-limit': 2, 'x-ratelimit-remaining': 0, 'x-ratelimit-reset': 1 } };
  const times = await timesOf(8, (index) => (index === 0 ? once : { afterMs: 50 }));
  expect(times.at(-1)).toBeLessThanOrEqual(1100);
});

describe.each([1, 2])('four that share a bucket of tokens, with seed %i', (seed) => {
  /** Runs for five minutes, in which the vendor has 1,200,000 tokens. */
  async function run({ latencyMs, tokensOf, bodyOf }) {
    stopLater(() => Reflect.deleteProperty(globalThis, TEST_MODE));
    useMemory();
    const [random, calls] = [seeded(seed), []];
    const decide = vendors.openai({ limit: 5000, tokenLimit: 200_000, windowMs: 60_000 });
    const vendor = fakeFetch((_, { init: { tokens, number } }) => {
      const answer = decide(tokens);
      calls.push({ tokens, number, status: answer.status });
      return { ...answer, afterMs: answer.status === 200 ? latencyMs / 2 + random.below(latencyMs) : 30 };
    });
    for (let number = 0; number < 4; number++) {
      const fetch = open({ fetch: vendor });
      atOnce(10, async () => {
        for (;;) {
          const tokens = tokensOf(number, random);
          await fetch(URL, { method: 'POST', body: bodyOf(tokens), tokens, number });
        }
      }).catch(() => {});
    }
    await jest.advanceTimersByTimeAsync(300_000);
    resetAll();
    const served = calls.filter(({ status }) => status === 200);
    return {
      served,
      refused: 1 - served.length / calls.length,
      tokens: served.reduce((sum, call) => sum + call.tokens, 0),
    };
  }
  const text = (tokens) => 'x'.repeat(4 * tokens);
  const mixed = (_, random) => 500 + random.below(5000);

  test.each([
    ['answers that take 20 s', { latencyMs: 20_000, tokensOf: mixed, bodyOf: text }],
    ['bodies that hide the cost', { latencyMs: 3000, tokensOf: mixed, bodyOf: () => '{}' }],
    [
      'bodies that overstate it, as images do',
      { latencyMs: 3000, tokensOf: mixed, bodyOf: () => text(300_000) },
    ],
  ])('stay within it and use most of it, with %s', async (_, work) => {
    const { refused, tokens } = await run(work);
    expect(refused).toBeLessThanOrEqual(0.03);
    expect(tokens).toBeGreaterThan(900_000);
  });

  test("give one's large calls their turn", async () => {
    const { served, refused } = await run({
      latencyMs: 1000,
      tokensOf: (number) => (number === 0 ? 100_000 : 2000),
      bodyOf: text,
    });
    expect(served.filter(({ number }) => number === 0).length).toBeGreaterThan(5);
    expect(served.filter(({ number }) => number === 3).length).toBeGreaterThan(5);
    expect(refused).toBeLessThanOrEqual(0.03);
  });
});
