// The limits of the soak, and the ids that are pushed to them.

const WINDOW_MS = 2000;
const PREFETCH_MS = WINDOW_MS / 10;
const LEASE_MS = 2000;
/** How long one prefetched id is flooded before the next is. */
const SURGE_MS = 6000;

/** By the limiter's name. Its busy ids are the numbers below `ids`. */
const LIMITS = {
  plain: { limit: 10, ids: 5 },
  // An id is prefetched only in lots of a 32nd of its limit.
  prefetched: { limit: 256, ids: 3 },
  // A group has one of each. Their totals are close, so that either may be the one that denies.
  user: { limit: 10, ids: 4 },
  org: { limit: 18, ids: 2 },
  // With one id, a permit that leaks keeps the count from ever being full again.
  permits: { limit: 4, ids: 1 },
};

/** It is never reached, so that every request is counted. */
const BUDGET = { name: 'budget', limit: 1e12, windowInSeconds: 86_400 };

const BUSY_KEYS = Object.entries(LIMITS).flatMap(([name, { ids }]) => {
  const keyspace = name === 'permits' ? `sl:c1:${name}` : `sl:v1:${name}:${WINDOW_MS}`;
  return Array.from({ length: ids }, (_, id) => `${keyspace}:${id}`);
});

module.exports = { BUDGET, BUSY_KEYS, LEASE_MS, LIMITS, PREFETCH_MS, SURGE_MS, WINDOW_MS };
