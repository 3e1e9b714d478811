// The longer checks of blocks in docs/reference/integrations.md and docs/reference/middleware.md.

const { once } = require('node:events');
const http = require('node:http');
const { WebSocket } = require('ws');
const { client, serve, statuses } = require('../support/apps');
const { stopLater } = require('../support/cleanup');
const { start } = require('../support/processes');
const { inTurn, sleep } = require('../support/util');
const { evaluate } = require('./pages');

async function expectTwoAMinute(ask, request = () => ({})) {
  const responses = await inTurn(3, (index) => ask('/', request(index)));
  expect(statuses(responses)).toEqual([200, 200, 429]);
  expect(responses[0].headers.ratelimit).toMatch(/^"\w+";r=1;t=60$/);
  expect(responses[2].text).toBe('Too Many Requests');
  expect(Number(responses[2].headers['retry-after'])).toBeGreaterThan(0);
}

const HTTP_CHECKS = [
  async (code) => expectTwoAMinute(await serve(await evaluate(code, 'server'))),
  async (code) => expectTwoAMinute(await serve(await evaluate(code, 'app.callback()'))),

  // A route handler is an ES module from Request to Response, which any Fetch server can run.
  async function routeHandler(code) {
    const host = `import { serve } from '@hono/node-server';
      serve({ fetch: GET, hostname: '127.0.0.1', port: 0 }, ({ port }) => console.log('port ' + port));`;
    const [, port] = await start(process.execPath, ['--input-type=module', '-e', code + host]).says(
      /port (\d+)/,
    );
    const from = (addresses) => ({ headers: { 'x-forwarded-for': addresses } });
    await expectTwoAMinute(client(port), (index) => from(`198.51.100.${index}, 192.0.2.1`));
    expect((await client(port)('/', from('192.0.2.2'))).status).toBe(200);
  },

  async function webSocketMessages(code) {
    const server = http.createServer();
    await evaluate(code, '0', { server });
    const { port } = await serve(server);
    const answers = [];
    for (const text of ['a', 'b', 'c']) {
      const socket = new WebSocket(`ws://127.0.0.1:${port}`).on('message', (data) =>
        answers.push(JSON.parse(data)),
      );
      stopLater(() => socket.terminate());
      await once(socket, 'open');
      socket.send(text);
      await once(socket, 'message');
    }
    expect(answers).toEqual([{ echo: 'a' }, { echo: 'b' }, { retryAfterMs: expect.any(Number) }]);
  },
];

async function severalLimits(code) {
  const signIn = (req, _res, next) => {
    req.user = req.query;
    next();
  };
  const ask = await serve(
    require('express')().use(signIn, await evaluate(code, 'metered'), (_, res) => res.end()),
  );
  expect(statuses(await inTurn(3, (index) => ask(`/?id=${index}&team=a`)))).toEqual([200, 200, 429]);
  expect((await ask('/?id=2&team=b')).headers.ratelimit).toBe('"user";r=59;t=60, "team";r=1;t=3600');
}

async function onLambda(code) {
  const { rateLimit } = require('sliding-limiter/express');
  const limit = rateLimit({ limit: 100, windowInSeconds: 60, actualCost: () => sleep(50, 70) });
  stopLater(limit.close);
  const exports = {};
  await evaluate(code, '0', { exports, app: require('express')().use(limit, (_, res) => res.end()) });
  const event = { httpMethod: 'GET', path: '/', requestContext: { identity: { sourceIp: '192.0.2.1' } } };
  expect((await exports.handler(event, {})).statusCode).toBe(200);
  expect((await limit.limiter.peek('192.0.2.1')).count).toBe(70);
}

module.exports = { HTTP_CHECKS, onLambda, severalLimits };
