// An LLM gateway. Each key gets requests and tokens a minute and five streams at once, and each
// organisation gets tokens a day. The prompt is charged first, and the answer once it has ended.
//
//   curl -iN localhost:3000/chat -H "x-api-key: demo-ada" --json '{"prompt":"Hello","maxTokens":20}'

const { setTimeout: sleep } = require('node:timers/promises');
const express = require('express');
const { concurrencyLimit, rateLimit } = require('sliding-limiter/express');

/** Bounds how far one answer can overrun a budget. */
const MAX_TOKENS = 4096;
const ACCOUNTS = new Map([
  ['demo-ada', { id: 'ada', org: 'acme' }],
  ['demo-bob', { id: 'bob', org: 'acme' }],
]);

/** Put your model's client here. */
async function* generate(maxTokens) {
  for (let count = 0; count < maxTokens; count++) yield await sleep(20, 'word ');
}

function readCall(request, response, next) {
  const { prompt, maxTokens = 100 } = request.body ?? {};
  const account = ACCOUNTS.get(request.get('x-api-key'));
  if (!account) return response.sendStatus(401);
  if (typeof prompt !== 'string' || prompt === '' || !(maxTokens <= MAX_TOKENS))
    return response.sendStatus(400);
  request.chat = { account, maxTokens, tokens: Math.ceil(prompt.length / 4) };
  next();
}

const key = ({ chat }) => chat.account.id;
const tokensSoFar = ({ chat }) => chat.tokens;
const inTokens = { cost: tokensSoFar, actualCost: tokensSoFar };

const streams = concurrencyLimit({ name: 'streams', limit: 5, key });
const meters = rateLimit({
  key,
  limits: [
    { name: 'requests', limit: 60, windowInSeconds: 60 },
    { name: 'tokens', limit: 10_000, windowInSeconds: 60, ...inTokens },
    { name: 'budget', limit: 1e6, windowInSeconds: 86_400, key: ({ chat }) => chat.account.org, ...inTokens },
  ],
});

const app = express();
// Streams come first, so that a sixth is charged nothing.
app.post('/chat', express.json(), readCall, streams, meters, async ({ chat, permit }, response) => {
  response.type('text');
  for await (const token of generate(chat.maxTokens)) {
    // A hang-up aborts the signal. It also settles a stream, so further work would go uncounted.
    if (permit.signal.aborted) return response.destroy();
    chat.tokens++;
    response.write(token);
  }
  response.end();
});

const port = process.env.PORT ?? 3000;
app.listen(port, process.env.HOST).on('listening', () => console.log(`Listening on port ${port}`));
