const { RateLimiter } = require('sliding-limiter');

test('the main job', async () => {
  const log = jest.spyOn(console, 'log').mockImplementation(() => {});
  await require('./main-job.cjs')(RateLimiter);
  expect(JSON.parse(log.mock.calls[0][0]).map(({ allowed }) => Number(allowed))).toEqual([
    1, 1, 1, 1, 1, 0, 0,
  ]);
});

test('fake timers', async () => {
  jest.useFakeTimers();
  const limiter = new RateLimiter(1, 60, { store: 'memory' });
  await limiter.consume('a');
  jest.advanceTimersByTime(60_000);
  expect((await limiter.consume('a')).allowed).toBe(true);
});
