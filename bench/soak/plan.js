// The limits of the soak, and the ids that are pushed to them.

const RateLimiter = require('../..');
const { keyspaceOf } = require('../../dist/model/policy');
const { bucket } = require('../../dist/rules/bucket');
const { log } = require('../../dist/rules/log');
const { permits } = require('../../dist/rules/permits');
const { quota } = require('../../dist/rules/quota/rule');

const DAY_MS = 86_400_000;
const WINDOW_MS = 2000;
const PREFETCH_MS = WINDOW_MS / 10;
const LEASE_MS = 2000;
/** How long one prefetched id is flooded before the next is. */
const SURGE_MS = 6000;

/** A quota's id is in use for this long, and its period ends halfway through. */
const QUOTA_ID_MS = 2 * WINDOW_MS;

/** By the limiter's name. Its busy ids are the numbers below `ids`, and its rule is the log unless it has one. */
const LIMITS = {
  plain: { limit: 10, ids: 5 },
  // An id is prefetched only in lots of a 32nd of its limit.
  prefetched: { limit: 256, ids: 3 },
  // A group has one of each. Their totals are close, so that either may be the one that denies.
  user: { limit: 10, ids: 4 },
  org: { limit: 18, ids: 2 },
  // With one id, a permit that leaks keeps the count from ever being full again.
  permits: { rule: 'permits', limit: 4, ids: 1 },
  // Its limit is the burst. That is back within a window, so the time that excuses a loss also makes it good.
  bucket: { rule: 'bucket', limit: 6, rate: 10, ids: 3 },
  // Its ids go by the clock.
  quota: { rule: 'quota', limit: 12, ids: 0 },
  // Waiters and plain calls compete for one id.
  waited: { limit: 20, ids: 1 },
};

/** They are never reached, so that every request is counted. */
const BUDGETS = {
  'daily log': (options) => new RateLimiter(1e12, 86_400, { name: 'budget', ...options }),
  // No period ends during a run.
  'monthly quota': (options) =>
    new RateLimiter.Quota(1e12, 'month', { name: 'budget', anchor: Date.now() - DAY_MS, ...options }),
};

const quotaIdAt = (time) => Math.floor(time / QUOTA_ID_MS);
const periodEndOf = (quotaId) => (quotaId + 0.5) * QUOTA_ID_MS;

function keyOf(name, id, longestMs = WINDOW_MS) {
  const rule = { log, bucket, permits, quota }[LIMITS[name].rule ?? 'log'];
  return `${keyspaceOf({ rule, prefix: rule.defaultPrefix, name, longestMs })}:${id}`;
}

/** The keys that are in use now, or are about to be. */
function busyKeys() {
  const quotaKeys = [0, 1].map((ahead) => keyOf('quota', quotaIdAt(Date.now()) + ahead, DAY_MS));
  const others = Object.entries(LIMITS).flatMap(([name, { ids }]) =>
    Array.from({ length: ids }, (_, id) => keyOf(name, id)),
  );
  return [...quotaKeys, ...others];
}

module.exports = {
  BUDGETS,
  busyKeys,
  LEASE_MS,
  LIMITS,
  PREFETCH_MS,
  periodEndOf,
  quotaIdAt,
  SURGE_MS,
  WINDOW_MS,
};
