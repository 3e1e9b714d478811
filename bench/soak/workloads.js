// The kinds of calls. Each opens its limiters on one topology, and returns a step to run over and over.
// Some calls bring new ids, which would show a leak. A degraded answer promises nothing, and is left out.

const { randomInt, randomUUID } = require('node:crypto');
const { setImmediate: nextTurn, setTimeout: sleep } = require('node:timers/promises');
const RateLimiter = require('../..');
const { isSettled } = require('../settled');
const { LEASE_MS, LIMITS, PREFETCH_MS, periodEndOf, quotaIdAt, SURGE_MS, WINDOW_MS } = require('./plan');
const { lastTry } = require('./tries');

const HOLD_STEP_MS = 25;

const oneIn = (count) => randomInt(count) === 0;
const busyId = (name) => randomInt(LIMITS[name].ids);
/** Each id rests between its surges. */
const surgingId = (name) => Math.floor(Date.now() / SURGE_MS) % LIMITS[name].ids;
const isBusy = (id) => typeof id === 'number';
const isAdmitted = ({ allowed, degraded }) => allowed && !degraded;
const quiet = (limiter) => limiter.on('degraded', () => {});

function open(name, options, limit = LIMITS[name].limit) {
  return quiet(new RateLimiter(limit, WINDOW_MS / 1000, { name, ...options }));
}

function openBucket(options) {
  const { limit: burst, rate } = LIMITS.bucket;
  return open('bucket', { algorithm: 'bucket', burst, ...options }, rate);
}

async function consume(journal, limiter, id, options) {
  const call = await journal.timed(() => limiter.consume(id, options));
  if (isAdmitted(call.answer) && isBusy(id)) journal.noteUse(limiter.name, id, call, options?.cost);
  return call;
}

/** An entry for a group. No other call has its id, so its count tells whether the group charged it. */
function witnessOn(limiter, journal) {
  const id = randomUUID();
  const errorsBefore = limiter.stats().storeErrors;
  return {
    entry: { limiter, id },
    async check(kind, { start, chargedFrom = start }, isCharged) {
      const { answer, end } = await journal.timed(() => limiter.peek(id));
      // A refund may have failed, or the hit expired.
      if (limiter.stats().storeErrors > errorsBefore || end - chargedFrom >= WINDOW_MS) return;
      journal.count(`${kind} checked for all or nothing`);
      if (answer.count !== Number(isCharged)) journal.noteSplitGroup({ start, end });
    },
  };
}

function plain(redis, journal) {
  const limiter = open('plain', { redis });
  return () => consume(journal, limiter, oneIn(2) ? busyId('plain') : randomUUID());
}

function prefetchedId() {
  // A new id lasts long enough to get a lot.
  if (oneIn(5)) return `new:${Math.floor(Date.now() / 1000)}`;
  // An id that stays at its limit is not prefetched.
  return surgingId('prefetched');
}

function prefetched(redis, journal) {
  const limiter = open('prefetched', { redis, prefetchMs: PREFETCH_MS });
  return async () => {
    const id = prefetchedId();
    let isLocal;
    const call = await journal.timed(async () => {
      const answer = limiter.consume(id);
      isLocal = await isSettled(answer);
      return answer;
    });
    if (!isAdmitted(call.answer) || !isBusy(id)) return;
    journal.noteUse('prefetched', id, call);
    if (isLocal) journal.count('admissions with no round trip');
  };
}

function groups(redis, journal) {
  const limiters = ['user', 'org'].map((name) => open(name, { redis }));
  const witnesses = open('witness', { redis }, 1);
  return async () => {
    const busy = limiters.map((limiter) => ({ limiter, id: busyId(limiter.name) }));
    const witness = oneIn(4) ? witnessOn(witnesses, journal) : undefined;
    const entries = witness ? [...busy, witness.entry] : busy;
    const call = await journal.timed(() => RateLimiter.consumeAll(oneIn(2) ? entries : entries.toReversed()));
    if (call.answer.degraded) return;
    if (call.answer.allowed) for (const { limiter, id } of busy) journal.noteUse(limiter.name, id, call);
    else journal.count('denied groups');
    await witness?.check('groups', call, call.answer.allowed);
  };
}

/**
 * Holds a permit, and resolves to the last time at which it surely had it, if any. A process that was
 * frozen learns of a loss only when its timers next run, so a time counts once they have run after it.
 */
async function hold({ signal }, ms) {
  const deadline = Date.now() + ms;
  let heldAt;
  do {
    const now = Date.now();
    await sleep(HOLD_STEP_MS);
    await nextTurn();
    if (signal.aborted) break;
    heldAt = now;
  } while (heldAt < deadline);
  return heldAt;
}

function permits(redis, journal) {
  // Under the default policy a permit outlives its lease in an outage, so the limit would not hold.
  const options = { name: 'permits', redis, leaseSeconds: LEASE_MS / 1000, onStoreError: 'deny' };
  const limiter = quiet(new RateLimiter.ConcurrencyLimiter(LIMITS.permits.limit, options));
  limiter.on('lost', () => journal.count('lost permits'));
  return async () => {
    const id = oneIn(10) ? randomUUID() : busyId('permits');
    const waits = isBusy(id) && oneIn(10);
    const call = waits ? journal.waited(() => limiter.wait(id)) : journal.timed(() => limiter.acquire(id));
    const { answer: permit, end: start } = await call;
    if (!permit.allowed) return;
    if (waits) journal.count('waiters admitted to a permit');
    // Some outlast a lease, and so depend on its renewal.
    const end = await hold(permit, isBusy(id) && oneIn(20) ? 1.5 * LEASE_MS : randomInt(100));
    if (end !== undefined && isBusy(id)) {
      journal.noteUse('permits', id, { start, end });
      if (end - start > LEASE_MS) journal.count('permits held past a lease');
    }
    await journal.timed(permit.release);
  };
}

function bucket(redis, journal) {
  const limiter = openBucket({ redis });
  return () => {
    // Only a bucket that has rested shows its whole burst.
    const id = oneIn(4) ? randomUUID() : surgingId('bucket');
    return consume(journal, limiter, id, { cost: 1 + randomInt(2) });
  };
}

function quota(redis, journal) {
  const limiter = quiet(new RateLimiter.Quota(LIMITS.quota.limit, 'day', { name: 'quota', redis }));
  return async () => {
    const id = quotaIdAt(Date.now());
    const anchor = periodEndOf(id);
    const call = await consume(journal, limiter, id, { anchor });
    if (call.answer.allowed || call.end >= anchor || !oneIn(10)) return;
    // Others may fill the next period first, and the one after it is a day away.
    const signal = AbortSignal.timeout(WINDOW_MS + 500);
    const wait = await journal.waited(() => limiter.wait(id, { anchor, signal }));
    if (!wait.answer) journal.count('waiters that missed a new period');
    if (!wait.answer || !isAdmitted(wait.answer)) return;
    // Otherwise its process was frozen, and Redis may have lost the id's count since.
    if (quotaIdAt(wait.end) === id) journal.noteUse('quota', id, lastTry(wait.answer));
    if (wait.end >= anchor) journal.count('waiters admitted to a new period');
  };
}

function waiters(redis, journal) {
  const options = { redis, onStoreError: 'deny' };
  const [log, paced, witnesses] = [
    open('waited', options),
    openBucket(options),
    open('witness', options, 10),
  ];

  async function waitAlone(id, line) {
    const cost = 1 + randomInt(4);
    const { answer } = await journal.waited(() => log.wait(id, { cost, ...line }));
    if (answer) journal.noteUse('waited', id, lastTry(answer), cost);
  }

  async function waitInGroup(id, line) {
    const witness = witnessOn(witnesses, journal);
    const entries = [
      { limiter: log, id },
      { limiter: paced, id: surgingId('bucket') },
    ];
    const all = [...entries, witness.entry];
    const { answer, start } = await journal.waited(() => RateLimiter.waitAll(all, line));
    // A try that was on its way at the abort is given back afterwards.
    do await sleep(HOLD_STEP_MS);
    while (!answer && all.some(({ limiter }) => limiter.stats().pending > 0));
    // An aborted group has no hit that could expire, so it is checked however late.
    const chargedFrom = answer ? lastTry(answer.decisions[0]).start : Number.POSITIVE_INFINITY;
    await witness.check('waiting groups', { start, chargedFrom }, Boolean(answer));
    if (!answer) return;
    journal.count('waiters admitted to a group');
    for (const [at, entry] of entries.entries())
      journal.noteUse(entry.limiter.name, entry.id, lastTry(answer.decisions[at]));
  }

  return () => {
    const signal = oneIn(3) ? AbortSignal.timeout(randomInt(500)) : undefined;
    return (oneIn(3) ? waitInGroup : waitAlone)(busyId('waited'), { priority: randomInt(2), signal });
  };
}

/** Plain calls, which would starve the waiters if those held no place. */
function overtakers(redis, journal) {
  const limiter = open('waited', { redis, onStoreError: 'deny' });
  return async () => {
    const id = busyId('waited');
    const call = await journal.timed(() => limiter.consume(id));
    // Under 'deny', a degraded admission would be a fault, so it counts too.
    if (call.answer.allowed) journal.noteUse('waited', id, call);
  };
}

/** The pauses keep the whole soak to a little over one core. */
const WORKLOADS = [
  { prepare: plain, loops: 2, pauseMs: 200 },
  { prepare: prefetched, loops: 6, pauseMs: 80 },
  { prepare: groups, loops: 2, pauseMs: 250 },
  { prepare: permits, loops: 3, pauseMs: 250 },
  { prepare: bucket, loops: 1, pauseMs: 200 },
  { prepare: quota, loops: 2, pauseMs: 250 },
  { prepare: waiters, loops: 2, pauseMs: 500 },
  { prepare: overtakers, loops: 1, pauseMs: 200 },
];

module.exports = { WORKLOADS };
