// The checks of the blocks in docs/fetch.md and docs/waiting.md.

const channels = require('node:diagnostics_channel');
const { stopLater } = require('../support/cleanup');
const { open } = require('../support/stores');
const { atOnce, until } = require('../support/util');
const vendors = require('../support/vendors');
const { evaluate } = require('./pages');

async function github(code) {
  const { url, calls } = await vendors.serveVendor(vendors.github({ limit: 5, windowMs: 1000 }), {
    body: '[]',
  });
  const [issuesOf, fetch] = await evaluate(code.replace('https://api.github.com', url), '[issuesOf, fetch]');
  stopLater(fetch.close);
  expect(await atOnce(12, () => issuesOf('a/b', 'token'))).toEqual(Array(12).fill([]));
  expect(calls.map(({ status }) => status)).toEqual(Array(12).fill(200));
}

async function openaiSdk(code) {
  const answers = [];
  const body = JSON.stringify({ usage: { total_tokens: 42 } });
  const { url, calls } = await vendors.serveVendor(() => answers.shift() ?? { status: 200 }, { body });
  jest.replaceProperty(process, 'env', { ...process.env, OPENAI_API_KEY: 'sk-test', OPENAI_BASE_URL: url });
  const [openai, fetch] = await evaluate(code, '[openai, fetch]');
  stopLater(fetch.close);
  const ask = (more, options) =>
    openai.chat.completions.create(
      { model: 'any', messages: [{ role: 'user', content: 'Hello' }], ...more },
      options,
    );
  const decisions = [];
  const hear = (event) => decisions.push(event);
  channels.subscribe('sliding-limiter:decision', hear);
  stopLater(() => channels.unsubscribe('sliding-limiter:decision', hear));

  expect((await ask()).usage.total_tokens).toBe(42);
  const tokens = open(200_000, 61, { name: 'openai/units' });
  expect(decisions.map(({ cost }) => cost)).toEqual([1, 1009]);
  await until(async () => (await tokens.peek(decisions[0].id)).count === 42);

  answers.push({ status: 429, headers: { 'retry-after-ms': 300 } });
  expect((await ask()).usage.total_tokens).toBe(42);
  expect(fetch.stats()).toMatchObject({ sent: 3, refused: 1 });

  const tooLarge = await ask({ max_completion_tokens: 300_000 }, { maxRetries: 0 }).catch((error) => error);
  expect([tooLarge.constructor.name, tooLarge.cause.code]).toEqual([
    'APIConnectionError',
    'COST_EXCEEDS_LIMIT',
  ]);

  await openai.models.retrieve('any');
  await tokens.block(decisions[0].id, 60);
  // Under Jest the SDK cannot tell an abort from any other error, so this is the timeout's parent class.
  await expect(ask({}, { timeout: 100, maxRetries: 1 })).rejects.toBeInstanceOf(
    require('openai').APIConnectionError,
  );
  expect([calls.length, fetch.stats().waiting]).toEqual([4, 0]);
}

async function byModel(code) {
  const answers = [{ status: 429, headers: { 'retry-after': 600 } }];
  const { url } = await vendors.serveVendor(() => answers.shift() ?? { status: 200 });
  const fetch = await evaluate(code, 'fetch');
  stopLater(fetch.close);
  const ask = async (model) => (await fetch(url, { method: 'POST', body: JSON.stringify({ model }) })).status;
  expect(await ask('large')).toBe(429);
  ask('large').catch(() => {});
  expect([await ask('small'), fetch.stats().waiting]).toEqual([200, 1]);
}

async function inTurns(code) {
  const [renderInTurn, ...limiters] = await evaluate(code, '[renderInTurn, running, jobs, pages]', {
    render: Date.now,
  });
  stopLater(() => Promise.all(limiters.map((limiter) => limiter.close())));
  const since = Date.now();
  const times = await atOnce(7, () => renderInTurn('ada', { pages: 10 }));
  expect(Math.max(...times) - since).toBeGreaterThanOrEqual(2000);
  expect([limiters[0].stats().held, (await limiters[2].peek('ada')).count]).toEqual([0, 70]);
}

module.exports = { FETCH_CHECKS: [github, openaiSdk, byModel], WAITING_CHECKS: [inTurns] };
