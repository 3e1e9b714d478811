// An API that is sold by the month: three plans, a burst limit, a quota on each customer's billing day,
// a warning at 80%, top-ups and upgrades. docs/guide/sell-a-plan.md walks through it.
//
//   curl -i localhost:3000/search -H "x-api-key: demo-ada"
//   curl localhost:3000/usage -H "x-api-key: demo-ada"
//   curl localhost:3000/billing -H "x-billing-secret: $BILLING_SECRET" \
//     --json '{"id":"pay-1","customer":"ada","credits":500}'

const express = require('express');
const { Quota } = require('sliding-limiter');
const { rateLimit } = require('sliding-limiter/express');

const PLANS = new Map([
  ['free', { perTenSeconds: 10, perMonth: 100 }],
  ['team', { perTenSeconds: 200, perMonth: 50_000 }],
  ['business', { perTenSeconds: 2000, perMonth: 1_000_000 }],
]);

/** Put your database here. The anchor is the moment at which the subscription began. */
const CUSTOMERS = [
  { id: 'ada', apiKey: 'demo-ada', plan: 'free', timeZone: 'Europe/London', anchor: '2026-01-31T10:00:00Z' },
  {
    id: 'bob',
    apiKey: 'demo-bob',
    plan: 'team',
    timeZone: 'Asia/Tokyo',
    anchor: '2026-03-05T00:00:00+09:00',
  },
];

const calls = new Quota(100, 'month', { name: 'calls', alertAt: 0.8, overrides: true });

// Put your mailer here.
calls.on('alert', ({ id, count, limit }) =>
  console.log(`Mail to ${id}: ${count} of ${limit} calls are used`),
);

function authenticate(request, response, next) {
  request.customer = CUSTOMERS.find(({ apiKey }) => apiKey === request.get('x-api-key'));
  if (request.customer) next();
  else response.sendStatus(401);
}

/** Put your payment provider's check of its signature here. */
function isFromBilling(request) {
  const secret = process.env.BILLING_SECRET;
  return Boolean(secret) && request.get('x-billing-secret') === secret;
}

const planOf = ({ customer }) => PLANS.get(customer.plan);

const metered = rateLimit({
  key: ({ customer }) => customer.id,
  limits: [
    { name: 'burst', limit: 10, windowInSeconds: 10, limitFor: (request) => planOf(request).perTenSeconds },
    {
      limiter: calls,
      limitFor: (request) => planOf(request).perMonth,
      calendarFor: ({ customer }) => customer,
    },
  ],
});

const app = express();
app.get('/search', authenticate, metered, (_request, response) => response.json({ results: [] }));

app.get('/usage', authenticate, async (request, response) => {
  const { id, timeZone, anchor } = request.customer;
  response.json(await calls.usage(id, { limit: planOf(request).perMonth, timeZone, anchor }));
});

// A provider delivers an event again until it gets a 2xx, so an error here loses nothing.
app.post('/billing', express.json(), async (request, response) => {
  if (!isFromBilling(request)) return response.sendStatus(401);
  const event = request.body ?? {};
  const customer = CUSTOMERS.find(({ id }) => id === event.customer);
  if (!customer || !event.id) return response.sendStatus(400);
  if (PLANS.has(event.plan)) customer.plan = event.plan;
  if (event.credits) await calls.grant(customer.id, event.credits, { key: event.id });
  response.sendStatus(204);
});

const port = process.env.PORT ?? 3000;
const server = app
  .listen(port, process.env.HOST)
  .on('listening', () => console.log(`Listening on port ${port}`));

// Closing writes the usage that an outage has held back.
process.once('SIGTERM', () => server.close(() => Promise.all([metered.close(), calls.close()])));
