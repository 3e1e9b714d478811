const { inTurns, OURS, printRates, trial } = require('../rounds');

const NAMES = [
  OURS,
  'rate-limiter-flexible',
  'rate-limit-redis',
  'async-ratelimiter',
  'rate-limiter-flexible, in-memory block',
];

module.exports = async ({ redis, rounds }) => {
  const title = 'One id flooding past a limit of 100, 512 in flight';
  const settings = { urls: [redis.url], inFlight: 512, idCount: 1, limit: 100, mayDeny: true };
  printRates(title, await inTurns(title, rounds, NAMES, (name) => trial('load', { name, ...settings })));
};
