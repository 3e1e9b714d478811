import assert from 'node:assert';
import { createRequire } from 'node:module';
import Default, { RateLimiter, RateLimiterError } from 'sliding-limiter';
import { addressKey, concurrencyLimit, rateLimit } from 'sliding-limiter/express';
import { SlidingStore } from 'sliding-limiter/express-rate-limit';
import plugin, { concurrencyLimit as fastifyCap, addressKey as fastifyKey } from 'sliding-limiter/fastify';
import { limitedFetch } from 'sliding-limiter/fetch';
import { concurrencyLimit as honoCap, rateLimit as honoLimit } from 'sliding-limiter/hono';
import { SlidingStorage } from 'sliding-limiter/nestjs';
import { RateLimiter as WasmLimiter } from 'sliding-limiter/wasm';
import mainJob from './main-job.cjs';

assert.strictEqual(Default, RateLimiter);
assert.strictEqual(await (await limitedFetch({ store: 'memory' })('data:,hi')).text(), 'hi');
assert.strictEqual(createRequire(import.meta.url)('sliding-limiter'), RateLimiter);
assert.throws(() => new WasmLimiter(5, 10), RateLimiterError);
for (const entry of [addressKey, rateLimit, SlidingStore, plugin, fastifyKey, honoLimit, SlidingStorage]) {
  assert.strictEqual(typeof entry, 'function');
}
for (const make of [concurrencyLimit, fastifyCap, honoCap]) {
  assert.strictEqual(make({ limit: 5, store: 'memory' }).limiter.limit, 5);
}
await mainJob(RateLimiter);
