// Mock vendors on loopback. Each is a function that takes a call's tokens, and gives its status and headers.

const { setTimeout: sleep } = require('node:timers/promises');
const { serve } = require('./apps');

/** A fixed window that starts on a whole second, with GitHub's headers and status. */
function github({ limit, windowMs }) {
  let [endsAt, used] = [0, 0];
  return () => {
    const now = Date.now();
    if (now >= endsAt) [endsAt, used] = [now - (now % windowMs) + windowMs, 0];
    const fits = used < limit;
    if (fits) used++;
    const fields = { limit, used, remaining: limit - used, reset: endsAt / 1000, resource: 'core' };
    const headers = Object.entries(fields).map(([field, value]) => [`x-ratelimit-${field}`, value]);
    return { status: fits ? 200 : 403, headers: Object.fromEntries(headers) };
  };
}

/** A bucket of requests and one of tokens, with OpenAI's headers. */
function openai({ limit, tokenLimit, windowMs }) {
  const buckets = Object.entries({ requests: limit, tokens: tokenLimit }).map(([kind, size]) => ({
    kind,
    size,
    level: size,
  }));
  let at = Date.now();
  return (tokens) => {
    const [now, costs, headers] = [Date.now(), [1, tokens], {}];
    const msFor = (units, { size }) => Math.ceil((units * windowMs) / size);
    for (const bucket of buckets)
      bucket.level = Math.min(bucket.size, bucket.level + ((now - at) * bucket.size) / windowMs);
    at = now;
    const waitMs = Math.max(...buckets.map((bucket, index) => msFor(costs[index] - bucket.level, bucket)));
    for (const [index, bucket] of buckets.entries()) {
      if (waitMs <= 0) bucket.level -= costs[index];
      const fullInMs = msFor(bucket.size - bucket.level, bucket);
      headers[`x-ratelimit-limit-${bucket.kind}`] = bucket.size;
      headers[`x-ratelimit-remaining-${bucket.kind}`] = Math.floor(bucket.level);
      headers[`x-ratelimit-reset-${bucket.kind}`] = fullInMs < 1000 ? `${fullInMs}ms` : `${fullInMs / 1000}s`;
    }
    return waitMs > 0
      ? { status: 429, headers: { ...headers, 'retry-after-ms': waitMs } }
      : { status: 200, headers };
  };
}

/** An exact sliding window of calls, or of tokens, that sends no headers. */
function exact({ limit, tokenLimit, windowMs }) {
  let hits = [];
  return (tokens) => {
    const [now, cost] = [performance.now(), tokenLimit ? tokens : 1];
    hits = hits.filter(({ at }) => at > now - windowMs);
    const fits = hits.reduce((sum, hit) => sum + hit.cost, cost) <= (tokenLimit ?? limit);
    if (fits) hits.push({ at: now, cost });
    return { status: fits ? 200 : 429, headers: {} };
  };
}

/** Our own Express middleware, which is asked over HTTP. */
async function middleware({ limit, windowMs, headers }) {
  const { rateLimit } = require('sliding-limiter/express');
  const options = { limit, windowInSeconds: windowMs / 1000, store: 'memory', key: () => 'app', headers };
  const ask = await serve(require('express')().use(rateLimit(options), (_, response) => response.end()));
  return async () => {
    const { status, headers: all } = await ask();
    const own = Object.entries(all).filter(([name]) => /ratelimit|retry-after/.test(name));
    return { status, headers: Object.fromEntries(own) };
  };
}

/**
 * Serves `decide` behind a network that delays each way by up to `jitterMs`. A call's tokens are in its `x-tokens`
 * header. `calls` has each call's time, tokens and status, and `call` makes one from next door.
 */
async function serveVendor(decide, { jitterMs = 0, body = '{}' } = {}) {
  const calls = [];
  async function call(tokens, caller) {
    const answer = await decide(tokens);
    calls.push({ at: Date.now(), tokens, caller, status: answer.status });
    return answer;
  }
  const { port } = await serve(async (request, response) => {
    await Promise.all([request.toArray().catch(() => {}), sleep(Math.random() * jitterMs)]);
    const { status, headers } = await call(Number(request.headers['x-tokens'] ?? 1), request.url);
    await sleep(Math.random() * jitterMs);
    response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(body);
  });
  return { url: `http://127.0.0.1:${port}`, calls, call };
}

module.exports = { exact, github, middleware, openai, serveVendor };
