const { Readable } = require('node:stream');
const { limitedFetch } = require('sliding-limiter/fetch');
const { serve } = require('../support/apps');
const { startRedis } = require('../support/redis');
const { strictRedis } = require('../support/stores');
const { atOnce, sleep, until } = require('../support/util');
const { fakeFetch, open, URL } = require('./support');

const ONE_A_DAY = { limit: 1, windowInSeconds: 86_400 };
let server;
beforeAll(async () => {
  server = await startRedis();
});

describe.each([
  ['in memory', () => ({ store: 'memory' })],
  ['on Redis', () => strictRedis(server.url)],
])('%s', (_, optionsOf) => {
  const make = (options) => open({ ...optionsOf(), fetch: fakeFetch(), ...options });
  const echo = async () =>
    `http://127.0.0.1:${(await serve((request, response) => request.pipe(response))).port}`;

  test('passes its arguments on, gives the very response, and never retries', async () => {
    const [response, init] = [new Response('slow down', { status: 429 }), { dispatcher: {} }];
    const inner = jest.fn(async () => response);
    const fetch = make({ fetch: inner });
    expect(await fetch(URL, init)).toBe(response);
    expect([
      inner.mock.calls.length,
      inner.mock.calls[0][1].dispatcher === init.dispatcher,
      response.bodyUsed,
    ]).toEqual([1, true, false]);
    expect(fetch.stats()).toEqual({ sent: 1, refused: 1, waiting: 0, inFlight: 0, storeErrors: 0 });
  });

  test.each([
    ['a string', (url) => [url, { method: 'POST', body: 'hello' }], 'hello'],
    ['a Request', (url) => [new Request(url, { method: 'POST', body: 'hello' })], 'hello'],
    ['a stream', (url) => [url, { method: 'POST', body: Readable.from(['hello']), duplex: 'half' }], ''],
  ])("the user's functions read copies, with a body from %s", async (_, argumentsFor, seen) => {
    const texts = [];
    const reading =
      (result) =>
      async (...messages) => {
        for (const message of messages) texts.push(await message.text());
        return result;
      };
    const limits = [{ limit: 10, windowInSeconds: 60, cost: reading(5), actualCost: reading(1) }];
    const fetch = make({ fetch: undefined, limits, key: reading('a'), priority: reading(0) });
    expect(await (await fetch(...argumentsFor(await echo()))).text()).toBe('hello');
    await until(() => texts.length === 5);
    expect(texts).toEqual([seen, seen, seen, seen, 'hello']);
  });

  test.each([
    ['a form', () => new FormData(), (form, page) => form.set('page', page)],
    ['a query', () => new URLSearchParams(), (query, page) => query.set('page', page)],
    ['bytes', () => Buffer.alloc(1), (bytes, page) => bytes.write(page)],
  ])('sends what the arguments were at the call, with %s as the body', async (_, makeBody, change) => {
    const { port } = await serve(async (request, response) => {
      const body = (await request.toArray()).join('').replace(/^--.*/gm, '');
      response.end(`${request.url} ${request.headers.page} ${/\d/.exec(body)}`);
    });
    const [fetch, url] = [make({ fetch: undefined }), new globalThis.URL(`http://127.0.0.1:${port}`)];
    const init = { method: 'POST', headers: {}, body: makeBody() };
    const texts = ['1', '2'].map(async (page) => {
      [url.pathname, init.headers.page] = [page, page];
      change(init.body, page);
      return (await fetch(url, init)).text();
    });
    expect(await Promise.all(texts)).toEqual(['/1 1 1', '/2 2 2']);
  });

  test('cancelling a stream of events ends it, also while actualCost reads it', async () => {
    const [cancel, actualCost] = [jest.fn(), jest.fn((_, response) => response.text())];
    const answer = () => ({
      body: new ReadableStream({ cancel }),
      headers: { 'content-type': 'text/event-stream' },
    });
    const fetch = make({ fetch: fakeFetch(answer), limits: [{ ...ONE_A_DAY, actualCost }] });
    await (await fetch(URL)).body.cancel();
    await fetch.close();
    expect([cancel.mock.calls.length, actualCost.mock.calls.length, warnings()]).toEqual([1, 1, []]);
  });

  test('actualCost gets all of a stream of events, however late it reads', async () => {
    const answer = () => ({
      body: ReadableStream.from([...'123'].map((digit) => Buffer.from(digit))),
      headers: { 'content-type': 'text/event-stream' },
    });
    let [text, read] = [];
    const actualCost = (_, response) =>
      new Promise((resolve) => (read = () => resolve(response.text().then((all) => (text = all)))));
    const fetch = make({ fetch: fakeFetch(answer), limits: [{ ...ONE_A_DAY, actualCost }] });
    expect(await (await fetch(URL)).text()).toBe('123');
    await sleep(20);
    read();
    await fetch.close();
    expect([text, warnings()]).toEqual(['123', []]);
  });

  test('an abort ends the wait for a function of the user', async () => {
    const fetch = make({ key: () => new Promise(() => {}) });
    await expect(fetch(URL, { signal: AbortSignal.timeout(10) })).rejects.toMatchObject({
      name: 'TimeoutError',
    });
  });

  test('an actual cost makes room for a call that waits', async () => {
    let settle;
    const actualCost = () => new Promise((resolve) => (settle = resolve));
    const fetch = make({ limits: [{ limit: 10, windowInSeconds: 86_400, cost: 8, actualCost }] });
    await fetch(URL);
    const second = fetch(URL);
    await until(() => fetch.stats().waiting === 1);
    settle(2);
    expect((await second).status).toBe(200);
    settle();
  });

  test('an actualCost that fails leaves the estimate, and its warning quotes nothing', async () => {
    const actualCost = (_, response) => response.json();
    const fetch = make({
      fetch: fakeFetch(() => ({ body: 'private' })),
      limits: [{ ...ONE_A_DAY, actualCost }],
    });
    expect(await (await fetch(URL)).text()).toBe('private');
    await until(() => warnings().length > 0);
    expect(warnings()).toEqual([
      { code: 'UNSETTLED', message: expect.stringMatching(/limits\[0\].actualCost.*SyntaxError$/) },
    ]);
    await expect(fetch(URL, { signal: AbortSignal.timeout(100) })).rejects.toMatchObject({
      name: 'TimeoutError',
    });
  });

  test.each([{ limits: [ONE_A_DAY] }, { limits: [ONE_A_DAY], concurrency: 1 }])(
    'with %j, an abort rejects as fetch does',
    async (options) => {
      const [fetch, controller] = [make(options), new AbortController()];
      await expect(fetch(URL, { signal: AbortSignal.abort('before') })).rejects.toBe('before');
      await fetch(URL);
      const { signal } = controller;
      const errors = Promise.all(
        [fetch(URL, { signal }), fetch(new Request(URL, { signal }))].map((call) =>
          call.catch((error) => error),
        ),
      );
      await until(() => fetch.stats().waiting === 2);
      controller.abort('enough');
      expect([await errors, fetch.stats()]).toMatchObject([['enough', 'enough'], { sent: 1, waiting: 0 }]);
    },
  );

  test('a cost that can never fit fails at once, even behind calls that wait', async () => {
    const cost = ({ headers }) => headers.get('cost') ?? 1;
    const fetch = make({ limits: [ONE_A_DAY, { limit: 500, windowInSeconds: 60, cost }], concurrency: 1 });
    await fetch(URL);
    fetch(URL).catch(() => {});
    await expect(fetch(URL, { headers: { cost: 501 } })).rejects.toMatchObject({
      code: 'COST_EXCEEDS_LIMIT',
      message: 'a cost of 501 can never fit limits[1], which is 500 in 60 s',
    });
    await expect(fetch(URL, { headers: { cost: 'lots' } })).rejects.toThrow(
      /limits\[1\].cost must be a whole number/,
    );
  });

  test('a higher priority goes first', async () => {
    let answer;
    const vendor = fakeFetch((index) => (index === 0 ? new Promise((resolve) => (answer = resolve)) : {}));
    const fetch = make({ fetch: vendor, concurrency: 1, priority: ({ url }) => url.at(-1) });
    const calls = [fetch(`${URL}/0`)];
    await until(() => answer);
    calls.push(...[1, 3, 2].map((priority) => fetch(`${URL}/${priority}`)));
    await until(() => fetch.stats().waiting === 3);
    answer();
    await Promise.all(calls);
    expect(vendor.sent.map(({ input }) => input.at(-1)).join('')).toBe('0321');
  });

  test.each([
    ['is read', (response) => response.text()],
    ['is cancelled', (response) => response.body.cancel()],
  ])('a stream of events keeps its permit until it %s, and no other body does', async (_, end) => {
    const answers = [
      { body: 'unread' },
      { status: 400, body: 'data: error', headers: { 'content-type': 'text/event-stream' } },
      { body: 'data: 1', headers: { 'content-type': 'text/event-stream' } },
    ];
    const limits = [{ limit: 9, windowInSeconds: 60, actualCost: () => undefined }];
    const fetch = make({ fetch: fakeFetch((index) => answers[index]), concurrency: 1, limits });
    await Promise.all([fetch(URL), fetch(URL)]);
    const events = await fetch(URL);
    await expect(fetch(URL, { signal: AbortSignal.timeout(100) })).rejects.toMatchObject({
      name: 'TimeoutError',
    });
    await end(events);
    expect((await fetch(URL)).status).toBe(200);
  });

  test('a call that fails gives its error, and holds up no other', async () => {
    const error = new TypeError('fetch failed');
    const fetch = make({ fetch: () => Promise.reject(error), concurrency: 1 });
    expect(await atOnce(5, () => fetch(URL).catch((thrown) => thrown))).toEqual(Array(5).fill(error));
    expect(fetch.stats()).toMatchObject({ inFlight: 0, refused: 0 });
  });

  test('close rejects the calls that wait and later ones, and lets one in flight end', async () => {
    let answer;
    const fetch = make({
      fetch: fakeFetch(() => new Promise((resolve) => (answer = resolve))),
      limits: [ONE_A_DAY],
      concurrency: 2,
    });
    const calls = Array.from({ length: 3 }, () =>
      fetch(URL).then(
        ({ status }) => status,
        ({ code }) => code,
      ),
    );
    await until(() => answer && fetch.stats().waiting === 2);
    await fetch.close();
    answer();
    expect(await Promise.all(calls)).toEqual([200, 'CLOSED', 'CLOSED']);
    await expect(fetch(URL)).rejects.toMatchObject({ code: 'CLOSED' });
  });

  test('maxWaiters refuses more', async () => {
    const fetch = make({ limits: [ONE_A_DAY], maxWaiters: 1 });
    await fetch(URL);
    fetch(URL).catch(() => {});
    await expect(fetch(URL)).rejects.toMatchObject({ code: 'QUEUE_FULL' });
  });
});

describe('keys', () => {
  const SECRET = 'sk-very-secret+/=';
  async function keysFor(calls, options) {
    await server.client.flushall();
    const fetch = open({ ...strictRedis(server.url), prefix: undefined, fetch: fakeFetch(), ...options });
    for (const [url, headers] of calls) await fetch(url, { headers });
    await fetch.close();
    return (await server.client.keys('sl:f1:*')).sort();
  }
  const aws = (id, signature) => ({
    authorization: `AWS4-HMAC-SHA256 Credential=${id}/20300101/s3, Signature=${signature}`,
  });

  test.each([
    ['origins', 2, [[URL], [`${URL}/more?page=2`], ['https://vendor.invalid']]],
    ['tokens', 2, ['a', 'a', 'b'].map((token) => [URL, { authorization: `Bearer ${token}` }])],
    ['API keys', 3, [[URL, { 'X-Api-Key': 'a' }], [URL, { 'x-api-key': 'b' }], [`${URL}?api_key=c`]]],
    [
      'signers',
      2,
      [
        [URL, aws('a', 1)],
        [URL, aws('a', 2)],
        [URL, aws('b', 3)],
      ],
    ],
  ])('keep %s apart', async (_, count, calls) => {
    expect(await keysFor(calls)).toHaveLength(count);
  });

  test.each([undefined, ({ headers }) => headers.get('authorization').slice(7), ({ url }) => url])(
    'no secret reaches Redis with a key of %p',
    async (key) => {
      const monitor = await server.client.monitor();
      const words = [];
      monitor.on('monitor', (_, args) => words.push(...args));
      const call = [`${URL}?token=${encodeURIComponent(SECRET)}`, { authorization: `Bearer ${SECRET}` }];
      expect(await keysFor([call], { key, limits: [ONE_A_DAY], concurrency: 1 })).toHaveLength(1);
      await until(() => words.includes('sl:f1:*'));
      monitor.disconnect();
      expect(words.join()).not.toContain('very-secret');
    },
  );
});

test.each([
  [{ limit: 10 }, /unknown option 'limit'/],
  [{ limits: { limit: 10, windowInSeconds: 1 } }, /limits must be an array/],
  [{ limits: [{ limit: 10, window: 1 }] }, /unknown option 'window' in limits\[0\]/],
  [
    { limits: [{ limit: 10, windowInSeconds: 1, actualCost: 5 }] },
    /limits\[0\].actualCost must be a function/,
  ],
  [{ concurrency: 0 }, /concurrency must be a whole number from 1/],
  [{ priority: 'high' }, /priority must be a number/],
  [{ key: 5 }, /key must be/],
  [{ onStoreError: 'wait' }, /onStoreError must be one of/],
])('%j is refused', (options, message) => {
  expect(() => limitedFetch(options)).toThrow(message);
});
