// Checks the workers' reports as they come, and gives the verdict at the end.

const { printTable } = require('../rounds');
const { Audit } = require('./audit');
const { BUDGETS, LIMITS } = require('./plan');
const { Usage } = require('./usage');

/** A group may wait out the timeout of 500 ms three times, and a dozen servers share the machine. */
const HUNG_MS = 5000;
/** Waiters sit out every outage, and a failover can take ten seconds. */
const STARVED_MS = 30_000;
const MAX_GROWTH = 1.15;
const forEachBudget = (...events) =>
  Object.keys(BUDGETS).flatMap((budget) => events.map((event) => `${budget}: ${event}`));
/** A topology on which one of these never happened was not put to the test. */
const MUST_OCCUR = [
  'degraded',
  'admissions with no round trip',
  'denied groups',
  'groups checked for all or nothing',
  'permits held past a lease',
  'waiters admitted',
  'waiters aborted',
  'waiters admitted to a group',
  'waiting groups checked for all or nothing',
  'waiters admitted to a permit',
  'waiters admitted to a new period',
  ...forEachBudget('admissions in an outage', 'ids checked', 'ids checked after a shutdown'),
];
const SHOWN = [
  'calls',
  'uses judged',
  ...MUST_OCCUR,
  'lost permits',
  'waiters that missed a new period',
  ...forEachBudget('units due', 'units over, from calls in doubt'),
];

function peaksByThird(sizes) {
  return [0, 1, 2].map((third) =>
    sizes
      .slice((sizes.length * third) / 3, (sizes.length * (third + 1)) / 3)
      .reduce((peak, bytes) => Math.max(peak, bytes), 0),
  );
}

function addUp(tally, counts) {
  for (const [event, count] of Object.entries(counts)) tally[event] = (tally[event] ?? 0) + count;
}

class Judge {
  failures = new Set();
  #topologies;
  #memoryLogs = [];
  #longestCallMs = 0;
  #longestWaitMs = 0;

  constructor(targets) {
    const newRecord = ([topology, redis], usage = new Usage()) => [
      topology,
      { topology, usage, audit: new Audit(redis, usage), tally: {}, fullest: {} },
    ];
    this.#topologies = new Map(Object.entries(targets).map((target) => newRecord(target)));
  }

  /** Says so at once, so that the log shows which fault came before. */
  fail(message) {
    if (!this.failures.has(message)) console.log(`FAILED: ${message}`);
    this.failures.add(message);
  }

  excusing(topology, fault) {
    return this.#topologies.get(topology).usage.excusing(fault);
  }

  newMemoryLog() {
    const sizes = [];
    this.#memoryLogs.push(sizes);
    return sizes;
  }

  noteCall(ms) {
    this.#longestCallMs = Math.max(this.#longestCallMs, ms);
    if (ms >= HUNG_MS) this.fail('a call hung');
  }

  noteWait(ms) {
    this.#longestWaitMs = Math.max(this.#longestWaitMs, ms);
    if (ms >= STARVED_MS) this.fail('a waiter starved');
  }

  read({ topology, uses, splitGroups, accounts, tally }) {
    const record = this.#topologies.get(topology);
    const judged = uses.filter((use) => record.usage.add(use)).length;
    addUp(record.tally, { ...tally, 'uses judged': judged });
    for (const account of accounts) record.audit.add(account);
    if (splitGroups.some((group) => !record.usage.isExcused(group)))
      this.fail(`${topology}: a group was not charged all or nothing`);
  }

  checkLimits() {
    for (const { topology, usage, fullest } of this.#topologies.values()) {
      for (const [name, { limit }] of Object.entries(LIMITS)) {
        const count = usage.fullest(name);
        fullest[name] = Math.max(fullest[name] ?? 0, count);
        if (count > limit) this.fail(`${topology}: ${name} reached ${count} at a limit of ${limit}`);
      }
      usage.forgetOld();
    }
  }

  /** Resolves to how many ids Redis did not answer for. */
  async checkBudgets() {
    let unanswered = 0;
    for (const { topology, audit, tally } of this.#topologies.values()) {
      const { read, unread } = await audit.check();
      unanswered += unread;
      for (const { budget, id, due, inDoubt, holds, atShutdown, wasChecked } of read) {
        if (holds < due || holds > due + inDoubt)
          this.fail(`${topology}: Redis holds ${holds} for '${id}', of ${due} due and ${inDoubt} in doubt`);
        if (wasChecked) continue;
        addUp(tally, {
          [`${budget}: ids checked`]: 1,
          [`${budget}: ids checked after a shutdown`]: atShutdown ? 1 : 0,
          [`${budget}: units due`]: due,
          [`${budget}: units over, from calls in doubt`]: holds - due,
        });
      }
    }
    return unanswered;
  }

  /** No fault was under way from `calmAt`. */
  async conclude(calmAt) {
    if ((await this.checkBudgets()) > 0) this.fail('a budget could not be read at the end');
    this.checkLimits();
    for (const record of this.#topologies.values()) this.#checkTested(record, calmAt);
    const peaks = this.#memoryLogs.map(peaksByThird);
    if (peaks.some(([, second, third]) => third > second * MAX_GROWTH)) this.fail('memory did not level off');
    this.#print(peaks);
  }

  #checkTested({ topology, usage, tally }, calmAt) {
    for (const event of MUST_OCCUR) if (!tally[event]) this.fail(`${topology}: the count of '${event}' is 0`);
    // Some do in an outage or a freeze, or when others fill it first.
    if (tally['waiters that missed a new period'] > tally['waiters admitted to a new period'])
      this.fail(`${topology}: most of a quota's waiters missed the new period`);
    // This shows both that the load can pass a limit, and that the faults left nothing taken.
    for (const [name, { limit }] of Object.entries(LIMITS))
      if (usage.fullest(name, calmAt) < limit)
        this.fail(`${topology}: ${name} did not fill up after the faults`);
  }

  #print(peaks) {
    const records = [...this.#topologies.values()];
    const counts = SHOWN.map((event) => [
      event,
      ...records.map(({ tally }) => (tally[event] ?? 0).toLocaleString('en')),
    ]);
    const limits = Object.entries(LIMITS).map(([name, { limit }]) => [
      `fullest of ${name}, at a limit of ${limit}`,
      ...records.map(({ fullest }) => fullest[name]),
    ]);
    printTable('Soak', ['', ...this.#topologies.keys()], [...counts, ...limits]);
    console.log(`\nLongest call, less the time that its process was frozen: ${this.#longestCallMs} ms`);
    console.log(`Longest wait, likewise: ${this.#longestWaitMs} ms`);
    for (const thirds of peaks) {
      const megabytes = thirds.map((bytes) => Math.round(bytes / 1e6)).join(', ');
      console.log(
        `Peak resident memory of a process that was never killed, by third of the run: ${megabytes} MB`,
      );
    }
  }
}

module.exports = { Judge };
