// Keys as released versions wrote them. Add a file for a new format, and never change an old one.

const { blocks } = require('../docs/pages');
const { Model } = require('../support/model');
const { startClockProxy } = require('../support/proxy');
const { startRedis } = require('../support/redis');
const { open, strictRedis } = require('../support/stores');

const clock = {};
let [server, proxy] = [];
beforeAll(async () => {
  server = await startRedis();
  proxy = await startClockProxy(server, clock);
});

test.each(require('./formats/v1.json'))(
  'version 1: $about',
  async ({ key, list, string, id, limit, ms, options, now, sliceMs, hits, blockedUntil }) => {
    if (string) await server.client.set(key, Buffer.from(string, 'hex'));
    else await server.client.rpush(key, ...list.map((hex) => Buffer.from(hex, 'hex')));
    const limiter = open(limit, ms / 1000, {
      ...strictRedis(proxy.url),
      prefix: undefined,
      denyCacheMs: 0,
      ...options,
    });
    const model = new Model([{ limit, ms }], { sliceMs });
    model.blockedUntil = blockedUntil;
    model.hits = hits.split(' ').map((hit) => {
      const [age, cost] = hit.split(':').map(Number);
      return { at: now - age, cost };
    });
    const unnamed = ({ windows: _, ...decision }) => decision;
    for (clock.now = now; clock.now < now + 1.2 * ms; clock.now += ms / 200) {
      for (const [method, cost] of [
        ['peek', Math.ceil(limit * 0.8)],
        ['consume', clock.now % 7 === 0 ? 1 : 0],
      ]) {
        const { decision } = model.decide(method, clock.now, cost, [limit]);
        expect(unnamed(await limiter[method](id, { cost }))).toEqual(unnamed(decision));
      }
    }
  },
);

test("the docs' worked example is the first of those keys, and goes on as they say", async () => {
  const [{ key, list, now }] = require('./formats/v1.json');
  const hex = blocks('docs/internals/storage.md', 'text')[0].replace(/ .*\n/g, '');
  expect(hex).toBe(list[0]);
  await server.client.set(key, Buffer.from(hex, 'hex'));
  const limiter = open(5, 10, { ...strictRedis(proxy.url), prefix: undefined });
  clock.now = now + 50;
  await limiter.consume('ada');
  expect((await server.client.getBuffer(key)).toString('hex')).toBe(`${hex}660805`);
  clock.now = now + 8700;
  expect(await limiter.consume('ada')).toMatchObject({ allowed: true, count: 4 });
});
