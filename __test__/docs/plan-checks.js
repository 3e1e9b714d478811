// The blocks of docs/plans.md, which build on each other.

const { serve, statuses } = require('../support/apps');
const { stopLater } = require('../support/cleanup');
const { inTurn } = require('../support/util');
const { blocks, evaluate } = require('./pages');

async function buildApp() {
  const customer = { id: 'ada', plan: 'free', timeZone: 'Asia/Tokyo', anchor: new Date() };
  const app = require('express')().use((req, _res, next) => {
    req.customer = customer;
    next();
  });
  const sendMail = jest.fn();
  const code = blocks('docs/plans.md').join('\n');
  const parts = await evaluate(code, '{ calls, metered, onPayment }', { app, sendMail });
  stopLater(() => Promise.all([parts.metered.close(), parts.calls.close()]));
  const use = (count) => parts.calls.setUsage('ada', count, { anchor: customer.anchor });
  return { ...parts, customer, sendMail, use, ask: await serve(app) };
}

const PLAN_CHECKS = [
  async ({ calls }) => expect(await calls.consume('a')).toMatchObject({ remaining: 99, degraded: false }),
  async ({ ask, calls }) => {
    expect(statuses(await inTurn(11, () => ask('/search'))).lastIndexOf(200)).toBe(9);
    expect((await calls.usage('ada')).count).toBe(10);
  },
  async ({ ask, customer }) => {
    expect(JSON.parse((await ask('/usage')).text).periodStart).toBe(customer.anchor.toISOString());
  },
  async ({ ask, use, sendMail }) => {
    await use(78);
    await inTurn(3, () => ask('/search'));
    expect(sendMail.mock.calls).toEqual([['ada', 'You have used 80 of 100 calls.']]);
  },
  async ({ ask, use, onPayment }) => {
    await use(100);
    await inTurn(2, () => onPayment({ id: 'pay-1', customerId: 'ada', credits: 1 }));
    expect(statuses(await inTurn(2, () => ask('/search')))).toEqual([200, 429]);
  },
].map((check) => async () => check(await buildApp()));

module.exports = { PLAN_CHECKS };
