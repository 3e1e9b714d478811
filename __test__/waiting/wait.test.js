const { inProcess } = require('../support/processes');
const { startRedis } = require('../support/redis');
const { open, strictRedis } = require('../support/stores');
const { atOnce, sleep, until } = require('../support/util');

describe('in memory', () => {
  const make = (limit, seconds, options) => open(limit, seconds, { store: 'memory', ...options });
  beforeEach(() => jest.useFakeTimers({ now: 0 }));
  const timeOf = (waiting) => waiting.then(() => Date.now());

  test('sleeps for the exact wait, and a light call does not pass a heavy one', async () => {
    const limiter = make(3, 10);
    const times = Promise.all([2, 3, 1, 1].map((cost) => timeOf(limiter.wait('a', { cost }))));
    await jest.runAllTimersAsync();
    expect(await times).toEqual([0, 10_000, 20_000, 20_000]);
  });

  test('ids wait apart', async () => {
    const limiter = make(1, 10);
    const times = Promise.all(['a', 'a', 'b'].map((id) => timeOf(limiter.wait(id))));
    await jest.runAllTimersAsync();
    expect(await times).toEqual([0, 10_000, 0]);
  });

  test('a year-long wait overflows no timer', async () => {
    const limiter = make(1, 365 * 86_400);
    const times = atOnce(2, () => timeOf(limiter.wait('a')));
    await jest.advanceTimersToNextTimerAsync(20);
    expect(await times).toEqual([0, 365 * 86_400_000]);
  });

  test('starts no block, and sits one out', async () => {
    const limiter = make(1, 1, { blockInSeconds: 100 });
    await limiter.block('b', 5);
    const times = Promise.all(['a', 'a', 'b'].map((id) => timeOf(limiter.wait(id))));
    await jest.runAllTimersAsync();
    expect(await times).toEqual([0, 1000, 5000]);
  });

  test.each(['refund', 'reset'])('%s wakes it', async (method) => {
    const limiter = make(1, 60);
    const decision = await limiter.wait('a');
    const time = timeOf(limiter.wait('a'));
    await jest.advanceTimersByTimeAsync(5);
    await limiter[method](method === 'reset' ? 'a' : decision);
    expect(await time).toBe(5);
  });

  test('an abort rejects, charges nothing and lets the next one in', async () => {
    const limiter = make(2, 60);
    await limiter.consume('a');
    const controller = new AbortController();
    const heavy = atOnce(20, () =>
      limiter.wait('a', { cost: 2, signal: controller.signal }).catch((error) => error),
    );
    const light = limiter.wait('a');
    await jest.advanceTimersByTimeAsync(5);
    controller.abort('enough');
    for (const error of await heavy)
      expect(error).toMatchObject({ name: 'AbortError', code: 'ABORTED', cause: 'enough' });
    expect(await light).toMatchObject({ allowed: true, count: 2 });
    expect([jest.getTimerCount(), warnings()]).toEqual([0, []]);
  });

  test('maxWaiters refuses more for one id, and stats() counts those in line', async () => {
    const limiter = make(1, 60, { maxWaiters: 2 });
    await Promise.all([limiter.wait('a'), limiter.wait('b')]);
    const waiting = Promise.all(['a', 'a', 'b'].map((id) => limiter.wait(id)));
    await expect(limiter.wait('a')).rejects.toMatchObject({ code: 'QUEUE_FULL' });
    expect(limiter.stats().waiting).toBe(3);
    await Promise.all([jest.runAllTimersAsync(), waiting]);
    expect(limiter.stats()).toMatchObject({ waiting: 0, allowed: 5, denied: 0 });
  });

  test('rejects at once when aborted already, or when the cost can never fit', async () => {
    const limiter = make(2, 60);
    await expect(limiter.wait('a', { signal: AbortSignal.abort() })).rejects.toMatchObject({
      code: 'ABORTED',
    });
    await expect(limiter.wait('a', { cost: 3 })).rejects.toMatchObject({ code: 'COST_EXCEEDS_LIMIT' });
    expect(await limiter.wait('a', { cost: 3, limit: 3 })).toMatchObject({ count: 3 });
  });
});

describe('on Redis', () => {
  let server;
  beforeAll(async () => {
    server = await startRedis();
  });

  test('does not poll', async () => {
    const limiter = open(1, 600, strictRedis(server.url));
    await limiter.consume('a');
    const scriptCalls = async () => (await server.commandStats('evalsha')).calls;
    const before = await scriptCalls();
    for (let index = 0; index < 50; index++) limiter.wait('a').catch(() => {});
    await until(async () => (await scriptCalls()) > before);
    await sleep(300);
    expect(await scriptCalls()).toBe(before + 1);
  });

  test('sends as many at once as there is room for, in order', async () => {
    const limiter = open(1000, 600, strictRedis(server.url));
    await limiter.ready();
    await server.client.config('RESETSTAT');
    const counts = [];
    for (let index = 0; index < 1500; index++)
      limiter.wait('a').then(
        ({ count }) => counts.push([index + 1, count]),
        () => {},
      );
    await until(() => counts.length === 1000);
    expect(counts).toEqual(counts.map((_, index) => [index + 1, index + 1]));
    expect((await server.commandStats('evalsha')).calls).toBeLessThan(30);
    expect(limiter.stats().waiting).toBe(500);
  });

  test('a light call does not pass a heavy one when another process takes the room', async () => {
    const options = strictRedis(server.url);
    const [limiter, other] = [open(10, 600, options), open(10, 600, options)];
    await limiter.wait('a');
    const taken = await other.consume('a', { cost: 6 });
    const order = [];
    const both = Promise.all([5, 1].map((cost) => limiter.wait('a', { cost }).then(() => order.push(cost))));
    await limiter.peek('a');
    await until(async () => (await other.peek('a')).count === 7);
    expect(order).toEqual([]);
    await other.refund(taken);
    await Promise.all([limiter.unblock('a'), both]);
    expect([order, (await other.peek('a')).count]).toEqual([[5, 1], 7]);
  });

  test("finds the room that another process's settlement made", async () => {
    const options = strictRedis(server.url);
    const [limiter, other] = [open(10, 86_400, options), open(10, 86_400, options)];
    const estimate = await other.consume('a', { cost: 10 });
    const waiting = limiter.wait('a');
    await limiter.peek('a');
    await other.settle(estimate, 3);
    expect(await waiting).toMatchObject({ count: 4 });
  });

  test('an abort while the call is in flight gives its charge back', async () => {
    const limiter = open(1, 600, strictRedis(server.url));
    const controller = new AbortController();
    const waiting = limiter.wait('a', { signal: controller.signal });
    controller.abort();
    await expect(waiting).rejects.toMatchObject({ code: 'ABORTED' });
    expect(await limiter.wait('a')).toMatchObject({ count: 1 });
  });

  test('keeps the limit across processes, and keeps each alive until it is through', async () => {
    const options = strictRedis(server.url);
    const waitSix = async (Limiter, options) => {
      const limiter = new Limiter(4, 0.2, options);
      const span = async () => [Date.now(), (await limiter.wait('a')).count, Date.now()];
      return Promise.all(Array.from({ length: 6 }, span));
    };
    const spans = (await atOnce(4, () => inProcess(waitSix, options))).flatMap(({ result }) => result);
    expect(Math.max(...spans.map(([, count]) => count))).toBe(4);
    const [first, last] = [
      Math.min(...spans.map(([start]) => start)),
      Math.max(...spans.map(([, , end]) => end)),
    ];
    expect(last - first).toBeGreaterThanOrEqual(5 * 200);
  });
});
