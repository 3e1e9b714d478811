// When a waiter was admitted. Its whole wait would bound that too loosely to show a limit passed.

const { RedisStore } = require('../../dist/store/redis/store');

const periods = new WeakMap();

// Only the store knows when each try began.
const { decide } = RedisStore.prototype;
RedisStore.prototype.decide = function (id, request) {
  const start = Date.now();
  const answer = decide.call(this, id, request);
  answer.then(
    (decision) => periods.set(decision, { start, end: Date.now() }),
    () => {},
  );
  return answer;
};

/** The `start` and `end` of the call to Redis that gave this decision. */
const lastTry = (decision) => periods.get(decision);

module.exports = { lastTry };
