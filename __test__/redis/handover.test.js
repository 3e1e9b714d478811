// After a run of lone calls, Node's own loop waits for replies in place of the transport's thread.

const { inProcess } = require('../support/processes');
const { startRedis } = require('../support/redis');
const { open, record, strictRedis } = require('../support/stores');
const { makeCertificates, startTls } = require('../support/topologies');
const { increment, openTransport } = require('../support/transport');
const { atOnce, inTurn, sleep, until } = require('../support/util');

const onUnix = process.platform === 'win32' ? describe.skip : describe;
const watchedSockets = () => process.report.getReport().libuv.filter(({ type }) => type === 'poll').length;
const block = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

onUnix('a socket that Node watches', () => {
  let server;
  beforeEach(async () => {
    server = await startRedis();
    await until(() => watchedSockets() === 0);
  });

  async function handOver(call) {
    await until(async () => (await inTurn(20, call)) && watchedSockets() === 1);
  }
  async function watchedLimiter(options) {
    const limiter = open(1e6, 60, { ...strictRedis(server.url), ...options });
    await handOver(() => limiter.peek('a'));
    return limiter;
  }

  test('is let go by close, and Redis sees it closed', async () => {
    await (await watchedLimiter()).close();
    await until(async () => watchedSockets() === 0 && (await server.otherClients()) === 0);
  });

  test('may speak TLS, with replies of many records', async () => {
    const certificates = await makeCertificates();
    const redis = { port: (await startTls(certificates)).tlsPort, tls: { ca: certificates.read('ca.crt') } };
    const transport = openTransport(redis);
    await handOver(() => transport.one(['PING']));
    const { reply } = await transport.one(['EVAL', "return string.rep('x', 300000)", 0]);
    expect(reply).toHaveLength(300_000);
  });

  test('goes back to the thread for a burst, which then runs while Node is busy', async () => {
    const transport = openTransport(server.url);
    await handOver(() => transport.one(['PING']));
    const burst = atOnce(2000, () => transport.one(increment('count')));
    const { execFileSync } = require('node:child_process');
    const code = `const redis = new (require('ioredis'))(${server.port});
      (async () => { while (await redis.get('count') !== '2000'); process.exit(); })()`;
    execFileSync(process.execPath, ['-e', code], { timeout: 20_000 });
    expect((await burst).at(-1).reply).toBe(':2000');
    await handOver(() => transport.one(['PING']));
  });

  test('goes back for a command that does not fit its buffer', async () => {
    const transport = openTransport(server.url);
    await handOver(() => transport.one(['PING']));
    expect((await transport.one(['APPEND', 'large', 'x'.repeat(2e7)])).reply).toBe(':20000000');
  });

  test.each([
    ['timeoutMs', { timeoutMs: 1000 }],
    ['maxWaitMs', { maxWaitMs: 1000 }],
  ])('has its reply in time though Node is busy past %s', async (_, options) => {
    const limiter = await watchedLimiter(options);
    // Other work that is due can wake the loop in time by chance, but not in every round.
    for (const count of [1, 2, 3]) {
      await sleep(20);
      // From there the loop runs its timers before it looks at any socket.
      await new Promise(setImmediate);
      const pending = limiter.consume('a');
      await null;
      block(1200);
      expect(await pending).toMatchObject({ count, degraded: false });
    }
  });

  test('is replaced with no outage when Redis closes it unused', async () => {
    const limiter = await watchedLimiter();
    const events = record(limiter);
    await server.client.client('KILL', 'TYPE', 'normal');
    await until(() => watchedSockets() === 0);
    expect([(await limiter.consume('a')).count, events]).toEqual([1, []]);
  });

  test('times out on a frozen Redis, and is replaced', async () => {
    const limiter = await watchedLimiter({ timeoutMs: 1000 });
    await server.freeze();
    await expect(limiter.consume('a')).rejects.toMatchObject({ code: 'STORE_TIMEOUT' });
    await server.thaw();
    await until(() => limiter.peek('a').catch(() => false));
    await handOver(() => limiter.peek('a'));
  });

  test('fails its call at once when Redis dies', async () => {
    const limiter = await watchedLimiter();
    await server.freeze();
    const failing = expect(limiter.consume('a')).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
    await server.kill();
    await failing;
  });

  test('lets the process exit, and workers end by themselves or by force', async () => {
    const task = async (Limiter, options) => {
      const [{ Worker }, { once }] = [require('node:worker_threads'), require('node:events')];
      const callUntilWatched = async (limiter) => {
        while (!process.report.getReport().libuv.some(({ type }) => type === 'poll'))
          for (let call = 0; call < 20; call++) await limiter.consume('a');
        return limiter;
      };
      const start = `(${callUntilWatched})(new (require('sliding-limiter'))(1e9, 60, ${JSON.stringify(options)}))`;
      const endless = `${start}.then(async (limiter) => {
        require('node:worker_threads').parentPort.postMessage('watched');
        for (;;) await limiter.consume('a');
      })`;
      const codes = [];
      for (let round = 0; round < 3; round++) {
        codes.push(...(await once(new Worker(start, { eval: true }), 'exit')));
        const worker = new Worker(endless, { eval: true });
        await once(worker, 'message');
        codes.push(await worker.terminate());
      }
      await callUntilWatched(new Limiter(1e9, 60, options));
      return codes;
    };
    expect(await inProcess(task, strictRedis(server.url))).toEqual({
      result: [0, 1, 0, 1, 0, 1],
      stderr: '',
    });
  });
});
