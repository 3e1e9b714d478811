// Overload, damage and hostile ids: what harms one call must not harm the rest.

const { once } = require('node:events');
const net = require('node:net');
const { stopLater } = require('../support/cleanup');
const { inProcess } = require('../support/processes');
const { startRedis } = require('../support/redis');
const { open, PATIENT, record, strictRedis } = require('../support/stores');
const { admitted, atOnce, inTurn, sleep, until } = require('../support/util');

let server;
beforeEach(async () => {
  server = await startRedis();
});
const make = (limit, options) => open(limit, 600, { redis: server.url, ...PATIENT, ...options });
const codes = () => warnings().map(({ code }) => code);

/** A link to the server on which `relay(bytes, client)` passes the replies on. */
async function linkWith(relay) {
  const sockets = [];
  const listener = net.createServer({ noDelay: true }, (client) => {
    const upstream = net.connect(server.port, server.host).on('data', (bytes) => relay(bytes, client));
    client.pipe(upstream);
    sockets.push(
      client.on('error', () => {}),
      upstream.on('error', () => {}),
    );
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  stopLater(() => {
    for (const socket of sockets) socket.destroy();
    listener.close();
  });
  return { url: `redis://127.0.0.1:${listener.address().port}`, sockets };
}

describe('through a link that is too slow', () => {
  /** It passes `step` bytes of replies every 10 ms. */
  async function slowLink(step = 100) {
    let [backlog, reader] = [Buffer.alloc(0), undefined];
    const timer = setInterval(() => {
      reader?.write(backlog.subarray(0, step));
      backlog = backlog.subarray(step);
    }, 10);
    stopLater(() => clearInterval(timer));
    const link = await linkWith((bytes, client) => {
      [backlog, reader] = [Buffer.concat([backlog, bytes]), client];
    });
    return link.url;
  }

  test('maxWaitMs ends the wait with one warning and no outage, and what has not left is never sent', async () => {
    const limiter = make(1e6, { redis: await slowLink(), maxWaitMs: 300, onStoreError: 'allow' });
    const events = record(limiter);
    await until(async () => !(await limiter.consume('a')).degraded);
    // All replies would take over a minute, which is longer than a test may run.
    const decisions = await atOnce(200_000, () => limiter.consume('flood'));
    expect(decisions.at(-1)).toMatchObject({ allowed: true, degraded: true });
    expect([events, codes(), limiter.stats().pending]).toEqual([[], ['OVERLOAD'], 0]);
    await until(async () => !(await limiter.consume('a')).degraded);
    expect((await make(1e6).peek('flood')).count).toBeLessThan(50_000);
  });

  test('without it a burst stays exact, and one warning says what to set', async () => {
    // The link is in this process, and so is silent for as long as it takes to make the burst.
    const limiter = make(50, { redis: await slowLink(20), timeoutMs: 4000 });
    await until(async () => !(await limiter.consume('a')).degraded);
    const decisions = await atOnce(20_000, () => limiter.consume('flood'));
    expect([admitted(decisions), decisions.some(({ degraded }) => degraded)]).toEqual([50, false]);
    expect(warnings()).toEqual([{ code: 'OVERLOAD', message: expect.stringContaining('Set maxWaitMs') }]);
  });
});

test("under 'throw', a call past maxWaitMs says so", async () => {
  const limiter = make(5, { maxWaitMs: 200, onStoreError: 'throw' });
  await server.freeze();
  await expect(limiter.consume('a')).rejects.toMatchObject({
    code: 'STORE_TIMEOUT',
    message: expect.stringContaining('maxWaitMs of 200'),
  });
  await server.thaw();
  expect((await make(5).peek('a')).count).toBe(0);
});

test('a busy event loop does not count as a wait', async () => {
  const limiter = make(5, { timeoutMs: 1000, maxWaitMs: 1000 });
  await limiter.ready();
  const pending = limiter.consume('a');
  await null;
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1200);
  expect([(await pending).degraded, warnings()]).toEqual([false, []]);
});

test("a patient limiter's call on a half-open socket does not keep a hasty one from reconnecting", async () => {
  const dead = new Set();
  const { url, sockets } = await linkWith((bytes, client) => dead.has(client) || client.write(bytes));
  const [hasty, patient] = [200, 600_000].map((timeoutMs) => make(5, { redis: url, timeoutMs }));
  await patient.ready();
  await until(async () => !(await hasty.peek('a')).degraded);
  for (const socket of sockets) dead.add(socket);
  const stuck = patient.consume('b');
  expect((await hasty.peek('a')).degraded).toBe(true);
  await until(async () => !(await hasty.peek('a')).degraded);
  for (const socket of dead) socket.destroy();
  await stuck;
});

describe('replies out of step', () => {
  test.each([
    ['one comes twice', (bytes, last) => Buffer.concat([last, bytes])],
    ['one is cut short', (bytes) => bytes.subarray(0, -9)],
    ['one has lost an element', () => Buffer.from('*1\r\n$-1\r\n')],
    ['one is no array', () => Buffer.from('+OK\r\n')],
  ])('are noticed when %s, and the connection is dropped', async (_, spoil) => {
    let [last, isArmed] = [undefined, false];
    const { url, sockets } = await linkWith((bytes, client) => {
      client.write(isArmed ? spoil(bytes, last) : bytes);
      [last, isArmed] = [bytes, false];
    });
    const limiter = make(100, { redis: url, timeoutMs: 1000, onStoreError: 'deny', denyCacheMs: 0 });
    await limiter.block('blocked', 600);
    await limiter.consume('fine');
    isArmed = true;
    expect(await limiter.consume('blocked')).toMatchObject({ allowed: false, degraded: true });
    await until(async () => !(await limiter.consume('fine')).degraded);
    expect(admitted(await inTurn(20, () => limiter.consume('blocked')))).toBe(0);
    expect(sockets.length).toBeGreaterThan(2);
  });
});

describe('ready() rejects with the cause', () => {
  test.each([
    [['CONFIG', 'SET', 'maxmemory', '1'], /OOM/],
    ...['set', 'append', 'lrange', 'del'].map((name) => [
      ['ACL', 'SETUSER', 'default', `-${name}`],
      new RegExp(`on ${name}`, 'i'),
    ]),
  ])('after %j, and leaves no key', async (harm, cause) => {
    await server.client.call(...harm);
    await expect(make(5).ready()).rejects.toMatchObject({
      code: 'STORE_REFUSED',
      message: expect.stringMatching(cause),
    });
    expect(await server.client.keys('*')).toEqual([]);
  });
});

test('calls that write nothing do not end an outage at maxmemory', async () => {
  const limiter = make(100);
  const events = record(limiter);
  await server.client.config('SET', 'maxmemory', 1);
  await inTurn(10, async () => {
    await limiter.consume('a');
    await Promise.all([
      limiter.consume('a', { cost: 0 }),
      limiter.peek('a'),
      limiter.reset('b'),
      limiter.unblock('c'),
    ]);
  });
  expect(events).toEqual(['STORE_REFUSED']);
});

describe('a damaged value with a valid mark', () => {
  const KEY = 'sl:v1:1000/600000:600000:bad';
  const patched =
    (at, ...bytes) =>
    (value) =>
      value.fill(Buffer.of(...bytes), at, at + bytes.length);
  test.each([
    ['cut short', (value) => value.subarray(0, 40)],
    ['without entries', (value) => value.subarray(0, 67)],
    ['with half an entry', (value) => value.subarray(0, -1)],
    ['with fields of no width', patched(53, 0, 0)],
    ['with fields too wide', patched(53, 200, 9)],
    ['with blocks that are not there', (value) => patched(35, 1, 0, 0, 0, 0, 0)(patched(13, 9)(value))],
  ])('%s is no outage, and reset cures it', async (_, damage) => {
    const limiter = make(1000);
    const events = record(limiter);
    await limiter.consume('bad');
    await server.client.set(KEY, damage(await server.client.getBuffer(KEY)));
    const decisions = (
      await inTurn(5, () => atOnce(4, (index) => limiter.consume(index % 2 ? 'bad' : index)))
    ).flat();
    expect(decisions.map(({ degraded }) => degraded)).toEqual(decisions.map((_, index) => index % 2 === 1));
    expect([events, warnings()]).toEqual([
      [],
      [{ code: 'WRONG_TYPE', message: expect.stringContaining('reset(id) removes it') }],
    ]);
    const [, , after] = await Promise.all([
      limiter.consume('bad'),
      limiter.reset('bad'),
      limiter.consume('bad'),
    ]);
    expect(after).toMatchObject({ count: 1, degraded: false });
  });
});

test('a counter and a log with a short window cannot share keys, until one is closed', async () => {
  const options = { ...strictRedis(server.url), name: 'api' };
  const counter = () => open(1000, 86_400, { ...options, algorithm: 'counter' });
  const layered = (more) =>
    open(
      [
        { limit: 5, windowInSeconds: 1 },
        { limit: 1000, windowInSeconds: 86_400 },
      ],
      { ...options, ...more },
    );
  const first = counter();
  expect(() => layered()).toThrow(/cannot share the name 'api'.*another `name`/);
  layered({ name: 'other' });
  await first.close();
  layered();
  expect(counter).toThrow(expect.objectContaining({ code: 'UNSUPPORTED' }));
});

test('the zset layout hashes an id of over 65,536 characters', async () => {
  const limiter = make(1, { layout: 'zset', onStoreError: 'throw' });
  const ids = [65_536, 65_537, 5_000_000, 5_000_000].map((length) => 'x'.repeat(length));
  expect((await Promise.all(ids.map((id) => limiter.consume(id)))).map(({ allowed }) => allowed)).toEqual([
    true,
    true,
    true,
    false,
  ]);
  const lengths = (await server.client.keysBuffer('*')).map(({ length }) => length - 'rate_limit:'.length);
  expect(lengths.sort()).toEqual([44, 44, 65_536]);
});

describe('memory', () => {
  test.each(['consume', 'isAllowed', 'wait'])(
    'ids that %s keeps do not pin the strings they were cut from',
    async (method) => {
      const flood = async (Limiter, { options, method }) => {
        const limiter = new Limiter(1, 600, { ...options, denyCacheMs: 600_000 });
        for (let round = 0; round < 10; round++) {
          const cut = (index) =>
            Buffer.alloc(15_000, `${round}:${index};`.padEnd(40)).toString().slice(0, 40);
          const ids = Array.from({ length: 500 }, (_, index) => cut(index));
          await Promise.all(ids.map((id) => limiter.consume(id)));
          const calls = ids.map((id) => limiter[method](id).catch(() => {}));
          await (method === 'wait' ? limiter.peek('last') : Promise.all(calls));
        }
        await new Promise((resolve) => setTimeout(resolve, 5));
        gc();
        const { heapUsed } = process.memoryUsage();
        await limiter.close();
        return heapUsed;
      };
      const input = { options: { redis: server.url, ...PATIENT }, method };
      // Their parents are 75 MB.
      expect((await inProcess(flood, input, { flags: ['--expose-gc'] })).result).toBeLessThan(50e6);
    },
  );

  test('expired denials go with no further call', async () => {
    const flood = async (Limiter, options) => {
      const heap = () => gc() ?? process.memoryUsage().heapUsed;
      const limiter = new Limiter(1, 0.5, options);
      const round = (count) =>
        Promise.all(
          Array.from({ length: 2 * count }, (_, index) => limiter.consume(`${index >> 1}`.padEnd(100))),
        ).then(() => {});
      await round(100);
      const before = heap();
      await round(15_000);
      const peak = heap() - before;
      while (heap() - before > peak / 4) await new Promise((resolve) => setTimeout(resolve, 200));
      return [peak, limiter.stats().denied];
    };
    const { result } = await inProcess(flood, { redis: server.url, ...PATIENT }, { flags: ['--expose-gc'] });
    expect(result[0]).toBeGreaterThan(4e6);
  });
});

test("a batch reads and writes each id's key once, whatever its calls cost", async () => {
  const limiter = make(1e6, { onStoreError: 'throw' });
  const burst = () => atOnce(30, (index) => limiter.consume(index % 2, { cost: 1 + (index % 3) }));
  await burst();
  await sleep(2);
  await server.client.config('RESETSTAT');
  expect((await burst()).at(-1).count).toBe(60);
  const calls = async (...names) =>
    (await Promise.all(names.map((name) => server.commandStats(name)))).reduce(
      (sum, { calls }) => sum + calls,
      0,
    );
  expect([await calls('evalsha'), await calls('mget', 'lindex'), await calls('set', 'append')]).toEqual([
    1, 1, 2,
  ]);
});

test.each([200, 1000])(
  '%i callers that work between their calls let the event loop turn',
  async (callers) => {
    const limiter = open(1e9, 60, strictRedis(server.url));
    await limiter.ready();
    let [calls, callsAtTurn, mostInTurn] = [0, 0, 0];
    const noteTurn = () => {
      [mostInTurn, callsAtTurn] = [Math.max(mostInTurn, calls - callsAtTurn), calls];
    };
    const timer = setInterval(noteTurn, 1);
    await atOnce(callers, async () => {
      while (calls < 10_000) {
        await limiter.consume('a');
        calls++;
        // Long enough that Redis has answered the next batch before this one's callers are done.
        for (const start = performance.now(); performance.now() - start < 0.1; );
      }
    });
    clearInterval(timer);
    noteTurn();
    expect(mostInTurn).toBeLessThan(3 * callers + 500);
  },
);
