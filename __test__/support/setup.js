const { markTestStart, stopAll, stopTest } = require('./cleanup');

// A limiter that forgets its `redis` option must not find somebody's server on the default port.
process.env.REDIS_URL = 'unix:///nonexistent/redis.sock';

let emitWarning;
/** The warnings given during this test, as `{ code, message }`. */
globalThis.warnings = () =>
  emitWarning.mock.calls.map(([message, options]) => ({
    code: options?.code?.replace('SLIDING_LIMITER_', ''),
    message,
  }));

beforeEach(() => {
  emitWarning = jest.spyOn(process, 'emitWarning').mockImplementation(() => {});
  markTestStart();
});
afterEach(async () => {
  jest.useRealTimers();
  await stopTest();
  jest.restoreAllMocks();
});
afterAll(stopAll);
