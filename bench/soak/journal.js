// What a worker has seen on one topology since its last report.

const newPage = () => ({ uses: [], splitGroups: [], accounts: [], tally: {}, slowest: { start: 0, end: 0 } });

class Journal {
  #page = newPage();
  #underWay = new Set();

  /** Resolves to the call's `answer`, with a `start` and an `end` that bound its decision. */
  async timed(call) {
    const times = { start: Date.now() };
    this.#underWay.add(times);
    const answer = await call();
    const [{ start }, end] = [times, Date.now()];
    this.#underWay.delete(times);
    this.#noteDuration(start, end);
    this.count('calls');
    if (answer?.degraded) this.count('degraded');
    return { answer, start, end };
  }

  count(event) {
    this.#page.tally[event] = (this.#page.tally[event] ?? 0) + 1;
  }

  /** A call that was admitted, or a time in which a permit was held. */
  noteUse(name, id, { start, end }) {
    this.#page.uses.push({ name, id, start, end });
  }

  noteSplitGroup(period) {
    this.#page.splitGroups.push(period);
  }

  /** What Redis must hold for an id of the budget. */
  noteAccount(account) {
    this.#page.accounts.push(account);
  }

  turnPage() {
    // A call that never ends must show too, even if its process is killed later.
    for (const { start } of this.#underWay) this.#noteDuration(start, Date.now());
    const page = this.#page;
    this.#page = newPage();
    return page;
  }

  #noteDuration(start, end) {
    const { slowest } = this.#page;
    if (end - start > slowest.end - slowest.start) this.#page.slowest = { start, end };
  }
}

module.exports = { Journal };
