// The worker processes of the soak, and what is done to them.

const { fork } = require('node:child_process');
const { stopLater } = require('../../__test__/support/cleanup');
const { sleep } = require('../../__test__/support/util');
const { LEASE_MS, PREFETCH_MS } = require('./plan');

const WORKERS = 4;
/** The first few are never killed, so that a leak has the whole run to show. */
const SURVIVORS = 2;
const STOP_MS = 15_000;
/** V8 would double its young generation at any time, which looks like a leak of some 20 MB. */
const NODE_FLAGS = ['--min-semi-space-size=8', '--max-semi-space-size=8'];

class Worker {
  #child;
  #freezes = [];
  #heardAt = Date.now();
  /** By topology, when a report last had answers and none of them degraded. */
  #healthyAt = {};
  #isEnding = false;
  #judge;

  /** `memory` gets its resident sizes. */
  constructor(targets, judge, { memory, work = 'all' } = {}) {
    this.#judge = judge;
    this.#child = fork(require.resolve('./worker'), [JSON.stringify(targets), work], {
      execArgv: NODE_FLAGS,
    });
    stopLater(() => this.kill());
    this.#child.on('message', ({ pages, rss }) => {
      this.#heardAt = Date.now();
      memory?.push(rss);
      for (const page of pages) {
        judge.read(page);
        this.#healthyAt[page.topology] ??= 0;
        if (page.tally.calls && !page.tally.degraded) this.#healthyAt[page.topology] = this.#heardAt;
        judge.noteCall(this.#awakeMs(page.longestCall));
        judge.noteWait(this.#awakeMs(page.longestWait));
      }
    });
    this.#child.on('error', (error) => judge.fail(`a process could not be reached: ${error.message}`));
    this.ended = new Promise((resolve) => this.#child.on('exit', (code, signal) => resolve(code ?? signal)));
    this.ended.then((cause) => this.#isEnding || judge.fail(`a process ended by itself, with ${cause}`));
  }

  async freeze(ms) {
    const freeze = { start: Date.now(), end: Number.POSITIVE_INFINITY };
    this.#freezes.push(freeze);
    this.#child.kill('SIGSTOP');
    await sleep(ms);
    this.#child.kill('SIGCONT');
    freeze.end = Date.now();
  }

  async kill() {
    // A process that is stuck reports no slow call.
    if (!this.#isEnding) this.#judge.noteCall(this.#awakeMs({ start: this.#heardAt, end: Date.now() }));
    this.#isEnding = true;
    this.#child.kill('SIGKILL');
    await this.ended;
  }

  /** No fault was under way from `calmAt`. */
  async stop(calmAt = 0) {
    for (const [topology, time] of Object.entries(this.#healthyAt))
      if (time < calmAt) this.#judge.fail(`${topology}: a process did not return to Redis`);
    this.#isEnding = true;
    this.#child.send('stop');
    const cause = await Promise.race([this.ended, sleep(STOP_MS, 'no exit', { ref: false })]);
    if (cause !== 0) this.#judge.fail(`a process did not stop cleanly: ${cause}`);
  }

  #awakeMs({ start, end }) {
    const frozenMs = (freeze) => Math.max(0, Math.min(end, freeze.end) - Math.max(start, freeze.start));
    return this.#freezes.reduce((ms, freeze) => ms - frozenMs(freeze), end - start);
  }
}

function startCrew(targets, judge) {
  const workers = Array.from(
    { length: WORKERS },
    (_, index) =>
      new Worker(targets, judge, { memory: index < SURVIVORS ? judge.newMemoryLog() : undefined }),
  );
  let [freezes, kills] = [0, 0];
  const freeze = (ms) => workers[freezes++ % WORKERS].freeze(ms);

  async function replace() {
    const index = SURVIVORS + (kills++ % (WORKERS - SURVIVORS));
    await workers[index].kill();
    workers[index] = new Worker(targets, judge);
  }

  // A process of its own, which no other fault hits.
  const startDeployed = () => new Worker(targets, judge, { work: 'budget only' });
  let deployed = startDeployed();

  async function deploy() {
    await deployed.stop();
    deployed = startDeployed();
  }

  const faults = [
    { name: 'freeze past a lease and a window', run: () => freeze(1.5 * LEASE_MS) },
    { name: 'kill and replace', run: replace },
    { name: 'freeze past a lot', run: () => freeze(3 * PREFETCH_MS) },
    { name: 'freeze for most of a lease', run: () => freeze(0.8 * LEASE_MS) },
    { name: 'kill and replace', run: replace },
  ];
  const stop = (calmAt) => Promise.all([deployed.stop(), ...workers.map((worker) => worker.stop(calmAt))]);
  return { faults, deploy, stop };
}

module.exports = { startCrew };
