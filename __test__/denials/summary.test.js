// The stated error, in a process and in Redis, against exact counts.

const { StoredDenials } = require('../../dist/denials/stored');
const { Summary } = require('../../dist/denials/summary');
const { node } = require('../../dist/platform/node');
const { Keys } = require('../../dist/protocol/keys');
const { log } = require('../../dist/rules/log');
const { Connection } = require('../../dist/store/redis/connection');
const { destinationOf } = require('../../dist/transport/destination');
const { stopLater } = require('../support/cleanup');
const { startClockProxy } = require('../support/proxy');
const { startRedis } = require('../support/redis');
const { TestClock } = require('../support/stores');
const { seeded } = require('../support/util');

test.each([1, 2, 3])('no count is too high, or too low by over a 500th of all (seed %d)', async (seed) => {
  const server = await startRedis();
  const { url } = await startClockProxy(server, new TestClock());
  const connection = Connection.acquire(node, destinationOf(node, url), 20_000);
  stopLater(() => connection.release());
  const keys = new Keys({ rule: log, prefix: '', name: 'a', longestMs: 1 });
  const stored = new StoredDenials(connection, keys, Number.POSITIVE_INFINITY);

  const { below } = seeded(seed);
  const [exact, whole] = [new Map(), new Summary()];
  let total = 0;
  for (let write = 0; write < 40; write++) {
    const part = new Summary();
    for (let left = 1 + below(5000); left > 0; left--, total++) {
      const id = `${below(10 ** (1 + below(5)))}`;
      exact.set(id, (exact.get(id) ?? 0) + 1);
      part.add(id);
      whole.add(id);
    }
    await stored.add(part);
    expect(await server.client.hlen(await server.client.randomkey())).toBeLessThanOrEqual(1000);
  }
  for (const list of [whole.list(), await stored.list()]) {
    const found = new Map(list.map(({ id, denials }) => [id, denials]));
    const errors = Array.from(exact, ([id, count]) => count - (found.get(id) ?? 0)).sort((a, b) => a - b);
    expect(found.size).toBeLessThanOrEqual(1000);
    expect(errors[0]).toBe(0);
    expect(errors.at(-1)).toBeLessThanOrEqual(total / 500);
  }
});
