// A Redis behind a link that a test can cut, reached in each way that a limiter can.

const RateLimiter = require('sliding-limiter');
const WasmLimiter = require('sliding-limiter/wasm');
const { connect } = require('./clients');
const { startProxy } = require('./proxy');
const { startRedis } = require('./redis');
const { open, PATIENT, track } = require('./stores');
const { until } = require('./util');

const TRANSPORTS = ['our connection', 'ioredis', 'node-redis', 'wasm'];

/** `make` gives limiters behind the link, and `count` reads what Redis itself holds. */
async function startLinkedRedis(transport = TRANSPORTS[0]) {
  const server = await startRedis();
  const rewrite = (words) => {
    if (link.dropsAtNextMarker && words.some((word) => /![\w-]+\{/.test(word)))
      [link.dropsAtNextMarker, link.dropReplies] = [false, true];
    return words;
  };
  const link = await startProxy(server, { rewrite });
  const isOurs = transport === TRANSPORTS[0];
  const redis = isOurs ? link.url : await connect(transport === 'wasm' ? 'ioredis' : transport, link.url);
  const Limiter = transport === 'wasm' ? WasmLimiter : RateLimiter;
  // Through a client, a cut link shows only as silence.
  const patience = isOurs ? PATIENT : { timeoutMs: 1000 };
  const maker = (Class) => (limit, span, options) =>
    track(new Class(limit, span, { redis, name: 'it', ...patience, ...options }).on('degraded', () => {}));
  return {
    server,
    link,
    make: Object.assign(maker(Limiter), { quota: maker(Limiter.Quota) }),
    async count(seconds, id = 'a', options = { name: 'it' }) {
      const witness = open(0, seconds, { redis: server.url, onStoreError: 'throw', ...PATIENT, ...options });
      return (await witness.peek(id)).count;
    },
    /** Cuts the link, and lets the limiter find out, so that none of its later calls is in doubt. */
    async cut(limiter) {
      link.cut();
      await until(() => limiter.ready().then(() => false, Boolean));
    },
  };
}

const hasWritten = (...limiters) => until(() => limiters.every((one) => one.stats().unwritten === 0));

module.exports = { hasWritten, startLinkedRedis, TRANSPORTS };
