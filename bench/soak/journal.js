// What a worker has seen on one topology since its last report.

const newPage = () => ({ uses: [], splitGroups: [], accounts: [], tally: {} });
const longer = (one, other) => (other.end - other.start > one.end - one.start ? other : one);
const NO_TIME = { start: 0, end: 0 };

class Stopwatch {
  #underWay = new Set();
  #longest = NO_TIME;

  async time(call) {
    const times = { start: Date.now() };
    this.#underWay.add(times);
    const answer = await call();
    const period = { ...times, end: Date.now() };
    this.#underWay.delete(times);
    this.#longest = longer(this.#longest, period);
    return { answer, ...period };
  }

  /** A call that never ends must show too, even if its process is killed later. */
  takeLongest() {
    const unfinished = Array.from(this.#underWay, ({ start }) => ({ start, end: Date.now() }));
    const longest = unfinished.reduce(longer, this.#longest);
    this.#longest = NO_TIME;
    return longest;
  }
}

class Journal {
  #page = newPage();
  #calls = new Stopwatch();
  #waits = new Stopwatch();

  /** Resolves to the call's `answer`, with a `start` and an `end` that bound its decision. */
  async timed(call) {
    const result = await this.#calls.time(call);
    this.count('calls');
    if (result.answer?.degraded) this.count('degraded');
    return result;
  }

  /** As `timed`, for a call that waits its turn. One that was aborted has no `answer`. */
  async waited(call) {
    const unlessAborted = (error) => {
      if (error.code !== 'ABORTED') throw error;
    };
    const result = await this.#waits.time(() => call().catch(unlessAborted));
    this.count(result.answer ? 'waiters admitted' : 'waiters aborted');
    return result;
  }

  count(event) {
    this.#page.tally[event] = (this.#page.tally[event] ?? 0) + 1;
  }

  /** A call that was admitted, or a time in which a permit was held. */
  noteUse(name, id, { start, end }, cost = 1) {
    for (let unit = 0; unit < cost; unit++) this.#page.uses.push({ name, id, start, end });
  }

  noteSplitGroup(period) {
    this.#page.splitGroups.push(period);
  }

  /** What Redis must hold for an id of a budget. */
  noteAccount(account) {
    this.#page.accounts.push(account);
  }

  turnPage() {
    const page = this.#page;
    this.#page = newPage();
    return { ...page, longestCall: this.#calls.takeLongest(), longestWait: this.#waits.takeLongest() };
  }
}

module.exports = { Journal };
