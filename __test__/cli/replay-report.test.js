const { gzipSync } = require('node:zlib');
const { makeReport } = require('../../dist/cli/replay/report');
const { Traffic } = require('../../dist/cli/replay/traffic');
const { blocks } = require('../docs/pages');
const { seeded } = require('../support/util');
const { command, saved } = require('./command');

const START = Date.UTC(2024, 2, 5, 13);
const total = (hits) => hits.reduce((sum, { cost }) => sum + cost, 0);
const within = (hits, now, ms) => total(hits.filter(({ time }) => time > now - ms && time <= now));
const peak = (hits, ms) => Math.max(0, ...hits.map(({ time }) => within(hits, time, ms)));
const inPeriod = (hits, period, ms) => total(hits.filter(({ time }) => Math.floor(time / ms) === period));

/** What each kind of limiter takes an id's count to be. */
const COUNTS = {
  exact: within,
  fixedWindow: (hits, now, ms) => inPeriod(hits, Math.floor(now / ms), ms),
  twoCounters: (hits, now, ms) =>
    COUNTS.fixedWindow(hits, now, ms) + (COUNTS.fixedWindow(hits, now - ms, ms) * (ms - (now % ms))) / ms,
};

function admit(requests, limits, count) {
  const [hits, refusals] = [[], limits.map(() => 0)];
  for (const request of requests) {
    const full = limits.map(({ limit, ms }) => count(hits, request.time, ms) + request.cost > limit);
    for (const index of full.keys()) refusals[index] += full[index];
    if (!full.includes(true)) hits.push(request);
  }
  return { hits, refusals };
}

function naiveReport(requests, limits) {
  const ids = [...new Set(requests.map(({ id }) => id))].map((id) => {
    const own = requests.filter((request) => request.id === id).sort((a, b) => a.time - b.time);
    return { id, own, ...admit(own, limits, COUNTS.exact) };
  });
  const allowed = ids.flatMap(({ hits }) => hits);
  const deniedIds = ids.filter(({ own, hits }) => hits.length < own.length);
  return {
    requests: requests.length,
    allowed: allowed.length,
    denied: requests.length - allowed.length,
    ids: ids.length,
    deniedIds: deniedIds.length,
    cost: total(requests),
    deniedCost: total(requests) - total(allowed),
    windows: limits.map(({ limit, ms }, index) => {
      const peaks = ids.map(({ own }) => peak(own, ms)).sort((a, b) => a - b);
      const covering = (percent) => peaks.find((_, rank) => 100 * (rank + 1) >= percent * peaks.length);
      const [fixedWindow, twoCounters] = [COUNTS.fixedWindow, COUNTS.twoCounters]
        .map((count) => Math.max(...ids.map(({ own }) => peak(admit(own, limits, count).hits, ms))))
        .map((most) => ({ peak: most, overshoot: most > limit ? (most - limit) / limit : 0 }));
      const denied = ids.reduce((sum, { refusals }) => sum + refusals[index], 0);
      const peakUse = { median: covering(50), p99: covering(99), max: peaks.at(-1) };
      return { denied, peakUse, fixedWindow, twoCounters };
    }),
    topDenied: deniedIds
      .map(({ id, own, hits }) => ({
        id,
        requests: own.length,
        denied: own.length - hits.length,
        peakUse: limits.map(({ ms }) => peak(own, ms)),
      }))
      .sort((a, b) => b.denied - a.denied)
      .slice(0, 3),
    allowedHits: allowed,
  };
}

function report(requests, limits) {
  const traffic = new Traffic(true);
  for (const { time, id, cost } of requests) traffic.add(time, id, cost);
  return makeReport({ traffic, inputs: [], skipped: 0, firstSkipped: null }, limits, 3);
}

test.each(Array.from({ length: 20 }, (_, seed) => seed))(
  'the report is that of a naive model (seed %d)',
  async (seed) => {
    const { below, pick } = seeded(seed);
    const [tick, idCount, costs] = [
      pick([1, 250, 3_600_000]),
      pick([1, 8, 300]),
      pick([[1], [0, 1, 2, 7, 30]]),
    ];
    const limits = Array.from({ length: 1 + below(3) }, () => ({
      limit: below(25),
      ms: tick * pick([1, 4, 16, 64]),
    }));
    const requests = Array.from({ length: 400 }, () => ({
      time: START + tick * below(150),
      id: `id ${below(1 + below(idCount))}`,
      cost: pick(costs),
    }));
    const { allowedHits, ...expected } = naiveReport(requests, limits);
    const actual = await report(requests, limits);
    expect(actual).toMatchObject(expected);

    const { stepMs, steps } = actual.timeline;
    expect(steps.length).toBeLessThanOrEqual(16);
    expect(steps.reduce((sum, { allowed, denied }) => sum + allowed + denied, 0)).toBe(requests.length);
    for (const { from, allowed, denied } of steps) {
      const count = (hits) => hits.filter(({ time }) => time - (time % stepMs) === Date.parse(from)).length;
      expect([allowed, allowed + denied]).toEqual([count(allowedHits), count(requests)]);
    }
  },
);

test('the longest window stays exact over many ids', async () => {
  const ms = 366 * 86_400_000;
  const requests = Array.from({ length: 500 }, (_, id) =>
    [0, ms - 1, ms].map((later) => ({ time: START + later, id: `${id}`, cost: 1 })),
  );
  expect(await report(requests.flat(), [{ limit: 1, ms }])).toMatchObject({ allowed: 1000, denied: 500 });
});

describe('the command', () => {
  const logLine = (address, second) => {
    const clock = new Date(START + 1000 * second).toISOString().slice(11, 19);
    return `${address} - - [05/Mar/2024:${clock} +0000] "GET / HTTP/1.1" 200 5\n`;
  };

  test("prints the manual's example", async () => {
    const lines = [
      ...Array.from({ length: 3000 }, (_, at) => logLine(`198.51.100.${at % 200}`, at / 10)),
      ...Array.from({ length: 900 }, (_, at) => logLine('203.0.113.7', 100 + at / 10)),
      ...Array.from({ length: 150 }, (_, at) => logLine(`2001:db8:0:1::${at}`, 200 + at / 5)),
    ];
    const { stdout } = await command(['replay', saved(lines.join('')), '--limit', '100/min']);
    expect(stdout).toBe(blocks('docs/reference/replay.md', 'text')[0]);
  });

  test('joins files and standard input, gzipped or not', async () => {
    const args = ['replay', saved(logLine('1.2.3.4', 1)), '-', saved(''), '--limit', '1/min', '--json'];
    const { stdout } = await command(args, { input: gzipSync(logLine('1.2.3.4', 0)) });
    expect(JSON.parse(stdout)).toMatchObject({ requests: 2, allowed: 1, denied: 1, skipped: 0 });
  });

  test("reads a time without a zone as UTC, whatever the machine's", async () => {
    const options = { input: 'time\n2024-03-10 02:30:00', env: { TZ: 'America/New_York' } };
    const { stdout } = await command(['replay', '--limit', '1/s'], options);
    expect(stdout).toMatch(/runs from 2024-03-10 02:30:00 .*no zone, so UTC/s);
  });

  test('shows the first unreadable line, and escapes what strangers wrote', async () => {
    const input = 'time,id\n1709643600,\x1b[2J\u202e\x9b\n\x1b[31m\nworse\n';
    const args = ['replay', '--limit', '0/s', '--id', 'id'];
    const [text, json] = [await command(args, { input }), await command([...args, '--json'], { input })];
    expect(text.stdout).toContain('\\u001b[2J\\u202e\\u009b');
    for (const output of [text.stdout, json.stderr]) {
      expect(output).toMatch(
        /Skipped 2 unreadable lines. The first is line 3 of standard input.*\n {2}\\u001b\[31m/,
      );
    }
    expect(text.stdout + json.stdout + json.stderr).not.toMatch(/[^\n\P{C}]/u);
    expect(JSON.parse(json.stdout).topDenied[0].id).toBe('\x1b[2J\u202e\x9b');
  });

  test('fails if no line can be read', async () => {
    const result = await command(['replay', '--limit', '1/s'], { input: 'time\n0.5\n' });
    expect(result).toEqual({
      code: 1,
      stdout: '',
      stderr: expect.stringMatching(/no requests.*--time-unit/),
    });
  });
});
