/** @jest-environment jsdom */

// jsdom lacks some of Node's globals, and has classes of its own for others.

const { URL: NodeUrl } = require('node:url');
const { connect } = require('../support/clients');
const { startRedis } = require('../support/redis');
const { strictRedis, track } = require('../support/stores');
const { makeCertificates, startTls } = require('../support/topologies');
const { atOnce } = require('../support/util');

// As in Jest 29's jsdom.
delete Crypto.prototype.randomUUID;
delete URL.canParse;

const IDS = ['a', 'ü', '\ufeffb', '{c}', 'é'.repeat(200)];

let server;
beforeAll(async () => {
  server = await startRedis();
});

const onClient = async () => strictRedis(await connect('ioredis', server.url));

test('the globals are missing', () => {
  const globals = [
    globalThis.TextEncoder,
    globalThis.TextDecoder,
    globalThis.setImmediate,
    crypto.randomUUID,
  ];
  expect(globals.filter(Boolean)).toEqual([]);
});

describe.each([
  ['sliding-limiter', 'a URL', () => strictRedis(server.url)],
  ['sliding-limiter', "Node's URL object", () => strictRedis(new NodeUrl(server.url))],
  ['sliding-limiter', "jsdom's URL object", () => strictRedis({ url: new URL(server.url) })],
  ['sliding-limiter', 'a client', onClient],
  ['sliding-limiter', 'memory', () => ({ store: 'memory' })],
  ['sliding-limiter/wasm', 'a client', onClient],
  ['sliding-limiter/wasm', 'memory', () => ({ store: 'memory' })],
])('%s on %s', (entry, _, options) => {
  const RateLimiter = require(entry);

  test('counts, settles and tracks denials', async () => {
    const limiter = track(new RateLimiter(2, 600, { ...(await options()), trackDenials: true }));
    const decisions = await atOnce(40, (index) => limiter.consume(IDS[index % 5]));
    expect(decisions.filter(({ allowed }) => allowed)).toHaveLength(10);
    expect(await limiter.refund(decisions[0])).toBe(1);
    expect(await limiter.settle(limiter.receipt(decisions[1]), 0)).toBe(true);
    const group = await RateLimiter.consumeAll(['a', 'ü'].map((id) => ({ limiter, id })));
    expect(group.allowed).toBe(true);
    const denied = await limiter.topDenied();
    expect(denied).toHaveLength(5);
    expect(denied).toContainEqual({ id: '\ufeffb', denials: 6 });
  });

  test('waits, and gives permits', async () => {
    const limiter = track(new RateLimiter(1, 0.05, await options()));
    expect(await atOnce(2, async () => (await limiter.wait('a')).allowed)).toEqual([true, true]);
    const permits = track(new RateLimiter.ConcurrencyLimiter(2, await options()));
    const held = await atOnce(3, () => permits.acquire('ü'));
    expect(held.map(({ allowed }) => allowed)).toEqual([true, true, false]);
    const waiting = permits.wait('ü', { signal: new AbortController().signal });
    await held[0].release();
    expect((await waiting).count).toBe(2);
  });
});

test('a certificate may be a Buffer', async () => {
  const certificates = await makeCertificates();
  const { tlsPort: port } = await startTls(certificates);
  const redis = { port, tls: { ca: certificates.read('ca.crt') } };
  const limiter = track(new (require('sliding-limiter'))(1, 60, strictRedis(redis)));
  expect((await limiter.consume('a')).count).toBe(1);
});
