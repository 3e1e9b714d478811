// Compares what one topology's Redis holds of the budgets with what the processes admitted and settled.

const { BUDGETS } = require('./plan');

class Audit {
  /** Each is checked again and again, until the run ends or Redis may have lost it. */
  #accounts = new Set();
  #limiters = {};
  #usage;

  constructor(redis, usage) {
    for (const [budget, open] of Object.entries(BUDGETS))
      this.#limiters[budget] = open({ redis, onStoreError: 'throw' }).on('degraded', () => {});
    this.#usage = usage;
  }

  add(account) {
    this.#accounts.add(account);
  }

  /** Resolves to the accounts that Redis answered for, each with what it `holds`, and the number of others. */
  async check() {
    const accounts = [...this.#accounts];
    const answers = await Promise.allSettled(
      accounts.map(({ budget, id }) => this.#limiters[budget].peek(id)),
    );
    const read = [];
    for (const [index, account] of accounts.entries()) {
      const { value } = answers[index];
      if (this.#usage.isExcused({ start: account.start, end: Date.now() })) {
        this.#accounts.delete(account);
      } else if (value) {
        read.push({ ...account, holds: value.count });
        account.wasChecked = true;
      }
    }
    return { read, unread: accounts.filter((one) => this.#accounts.has(one)).length - read.length };
  }
}

module.exports = { Audit };
