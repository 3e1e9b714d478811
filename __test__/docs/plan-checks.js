// The blocks of docs/guide/sell-a-plan.md, which together are one program, and the same plan in Fastify.

const { serve, statuses } = require('../support/apps');
const { stopLater } = require('../support/cleanup');
const { atOnce, inTurn, until } = require('../support/util');
const { startServer } = require('./guide-checks');
const { blocks, evaluate } = require('./pages');

const STEPS = blocks('docs/guide/sell-a-plan.md');
const headers = { 'x-api-key': 'demo-ada', 'content-type': 'text/plain' };

/** All but the last step, which listens. */
async function buildApp() {
  const log = jest.fn();
  const [app, customer, onPayment, ...parts] = await evaluate(
    STEPS.slice(0, -1).join('\n'),
    "[app, customersByKey.get('demo-ada'), onPayment, running, calls, tokens, perCall, perToken]",
    { console: { log } },
  );
  stopLater(() => Promise.all(parts.map((part) => part.close())));
  const [running, calls, tokens] = parts;
  customer.anchor = new Date();
  const { timeZone, anchor } = customer;
  const anonymous = await serve(app);
  const ask = (path, options) => anonymous(path, { headers, ...options });
  const use = (count) => calls.setUsage('ada', count, { timeZone, anchor });
  return { anonymous, ask, calls, customer, log, onPayment, running, tokens, use };
}

const PLAN_CHECKS = [
  async function knowsTheCustomer() {
    const { anonymous, ask } = await buildApp();
    expect(statuses([await anonymous('/search'), await ask('/search')])).toEqual([401, 200]);
  },
  async function chargesEachRequest() {
    const { ask, calls, customer, use } = await buildApp();
    expect(statuses(await inTurn(11, () => ask('/search'))).lastIndexOf(200)).toBe(9);
    expect(await calls.usage('ada')).toMatchObject({ count: 10, degraded: false });

    customer.plan = 'team';
    await use(49_999);
    expect(statuses(await inTurn(2, () => ask('/search')))).toEqual([200, 429]);
    await calls.override('ada', 75_000, { forSeconds: 7 * 86_400 });
    expect((await ask('/search')).status).toBe(200);
  },
  async function metersCostlyWork() {
    const { ask, calls, running, tokens } = await buildApp();
    const summarize = (body, signal) => ask('/summarize', { method: 'POST', body, signal });
    const settlesAt = (count) =>
      until(async () => (await tokens.usage('ada')).count === count && running.limiter.stats().held === 0);
    expect(statuses(await atOnce(2, () => summarize('hello'))).sort()).toEqual([200, 429]);
    await settlesAt(5);
    expect((await calls.usage('ada')).count).toBe(1);
    expect((await ask('/search')).headers.ratelimit).toMatch(/"burst";r=8;/);

    const client = new AbortController();
    const left = summarize('hello', client.signal).catch(() => {});
    await until(async () => (await tokens.usage('ada')).count === 1005);
    client.abort();
    await left;
    await settlesAt(1005);

    await summarize('a'.repeat(20_000));
    await settlesAt(21_005);
    expect((await summarize('hello')).status).toBe(429);
  },
  async function showsTheUsageAndWarns() {
    const { ask, customer, log, use } = await buildApp();
    expect(JSON.parse((await ask('/usage')).text).periodStart).toBe(customer.anchor.toISOString());
    await use(78);
    await inTurn(3, () => ask('/search'));
    expect(log.mock.calls).toEqual([['Mail to ada: 80 of 100 calls are used']]);
  },
  async function sellsATopUp() {
    const { ask, onPayment, use } = await buildApp();
    await use(100);
    await inTurn(2, () => onPayment({ id: 'pay-1', customerId: 'ada', credits: 1 }));
    expect(statuses(await inTurn(2, () => ask('/search')))).toEqual([200, 429]);
  },
  async function startsAndStops() {
    const { ask, program } = await startServer(STEPS.join('\n'));
    expect((await ask('/summarize', { method: 'POST', headers, body: 'hello' })).status).toBe(200);
    program.child.kill('SIGTERM');
    expect([await program.ended, program.stderr]).toEqual([[0, null], '']);
    expect((await (await buildApp()).tokens.usage('ada')).count).toBe(5);
  },
];

async function planInFastify(code) {
  const authenticate = async (request) => {
    request.customer = { id: 'ada', calls: 3 };
  };
  let finish;
  const summarize = () => new Promise((resolve) => (finish = resolve));
  const [app, calls, tokens] = await evaluate(code, '[app, calls, tokens]', { authenticate, summarize });
  stopLater(() => app.close());
  await app.ready();
  const ask = await serve(app.server);
  const post = () => ask('/summarize', { method: 'POST', headers, body: 'hello' });

  const first = post();
  await until(() => finish);
  expect((await post()).status).toBe(429);
  finish({ tokens: 5 });
  expect((await first).status).toBe(200);
  await until(async () => (await tokens.usage('ada')).count === 5);
  // The refused request was not charged, and both routes spend one quota.
  expect(statuses(await inTurn(3, () => ask('/search')))).toEqual([200, 200, 429]);

  await app.close();
  await expect(calls.usage('ada')).rejects.toMatchObject({ code: 'CLOSED' });
}

module.exports = { PLAN_CHECKS, planInFastify };
