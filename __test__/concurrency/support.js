const { once } = require('node:events');
const fs = require('node:fs');
const path = require('node:path');
const { ConcurrencyLimiter } = require('sliding-limiter');
const { stopLater } = require('../support/cleanup');

/** A limiter that is closed after the test. */
function open(limit, options, Class = ConcurrencyLimiter) {
  const limiter = new Class(limit, options);
  stopLater(() => limiter.close());
  return limiter;
}

/** Resolves to why the permit was lost, once it is. */
async function loss({ signal }) {
  if (!signal.aborted) await once(signal, 'abort');
  return signal.reason.message;
}

/** The id's permits, as the limiter's store counts them. */
const countOf = async (limiter, id) => (await limiter.acquire(id, { limit: 0 })).count;

const RELEASED = fs.readFileSync(path.join(__dirname, '../redis/formats/permits-c1.lua.txt'), 'utf8');

/** Runs the released script. Its words are the lease, then an action or a limit and a token for each step. */
const askReleased = ({ client }, key, ...words) => client.eval(RELEASED, 1, key, ...words);

module.exports = { askReleased, countOf, loss, open };
