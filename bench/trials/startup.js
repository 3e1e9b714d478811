module.exports = async () => {
  const start = performance.now();
  const RateLimiter = require('../..');
  const required = performance.now();
  // Nothing connects before the first call.
  new RateLimiter(5, 10);
  return { requireMs: required - start, constructMs: performance.now() - required };
};
