// The checks of the blocks in docs/guide/call-a-vendor.md and docs/reference/waiting.md.

const channels = require('node:diagnostics_channel');
const { stopLater } = require('../support/cleanup');
const { run } = require('../support/processes');
const { open } = require('../support/stores');
const { atOnce, until } = require('../support/util');
const vendors = require('../support/vendors');
const { evaluate } = require('./pages');

async function twoWorkers(code) {
  const { url, calls } = await vendors.serveVendor(vendors.github({ limit: 5, windowMs: 1000 }), {
    body: '[]',
  });
  const program = ['-e', code.replace('https://api.github.com', url), 'worker.js', ...Array(6).fill('a/b')];
  const workers = await atOnce(2, () => run(process.execPath, program, { env: { FORCE_COLOR: '0' } }));
  expect(workers.map(({ stdout, stderr }) => stdout + stderr)).toEqual(Array(2).fill('a/b 0\n'.repeat(6)));
  expect(calls.map(({ status }) => status)).toEqual(Array(12).fill(200));
}

async function statedLimit(code) {
  const answers = [];
  const exact = vendors.exact({ limit: 10, windowMs: 1000 });
  const { url, calls } = await vendors.serveVendor(() => answers.shift() ?? exact());
  const startWorker = async () => {
    const [geocode, fetch] = await evaluate(
      code.replace('https://geocoder.example', url),
      '[geocode, fetch]',
    );
    stopLater(fetch.close);
    return geocode;
  };
  const workers = await atOnce(2, startWorker);
  await atOnce(16, (index) => workers[index % 2]('a street'));
  expect(calls.map(({ status }) => status)).toEqual(Array(16).fill(200));

  const refusal = { status: 429, headers: { 'retry-after-ms': 300 } };
  answers.push(refusal);
  expect(await workers[0]('a street')).toEqual({});
  expect(calls[17].at - calls[16].at).toBeGreaterThanOrEqual(290);
  answers.push(refusal, refusal, refusal);
  await expect(workers[0]('a street')).rejects.toThrow('answered 429');
}

async function pacedMails(code) {
  const [send, mails] = await evaluate(code, '[send, mails]', { deliver: Date.now });
  stopLater(() => mails.close());
  const since = Date.now();
  await atOnce(10, () => send({}));
  const plain = atOnce(20, () => send({}));
  const urgentAt = await send({ isUrgent: true });
  const lastAt = Math.max(...(await plain));
  expect(urgentAt - since).toBeGreaterThanOrEqual(1000);
  expect(lastAt - since).toBeGreaterThanOrEqual(3000);
  expect(lastAt - urgentAt).toBeGreaterThan(500);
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

module.exports = {
  VENDOR_CHECKS: [twoWorkers, statedLimit, pacedMails],
  WAITING_CHECKS: [inTurns, openaiSdk, byModel],
};
