// A budget behind Express middleware, with settlements and clients that hang up. Each id is this
// process's alone for a few seconds, and is then reported with what Redis must hold for it.

const { randomInt } = require('node:crypto');
const { once } = require('node:events');
const http = require('node:http');
const { setTimeout: sleep } = require('node:timers/promises');
const express = require('express');
const { rateLimit } = require('../../dist/adapters/express');
const { CONSUME } = require('../../dist/model/request');
const { RedisStore } = require('../../dist/store/redis/store');
const { BUDGETS } = require('./plan');

const ESTIMATE = 100;
const ID_LIFE_MS = 3000;
/** Longer than any handler takes. Reports count the time, since a frozen process does no work. */
const QUIET_REPORTS = 4;

/** By id, of all topologies. */
const accounts = new Map();

// Only the store knows whether a call that got no answer had been sent.
const { failed } = RedisStore.prototype;
RedisStore.prototype.failed = function (call, failure) {
  const account = accounts.get(call.id);
  if (account && call.request.operation === CONSUME && failure.mayHaveRun) account.inDoubt += ESTIMATE;
  failed.call(this, call, failure);
};

class Budget {
  #name;
  #journal;
  #limiter;
  #middleware;
  #server;
  #agent = new http.Agent({ keepAlive: true });
  #ids = new Set();

  constructor(name, { topology, redis, journal }) {
    const key = (request) => {
      request.id = `${name} ${topology} ${process.pid} ${Math.floor(Date.now() / ID_LIFE_MS)}`;
      return this.#add(request.id, 0);
    };
    this.#name = name;
    this.#journal = journal;
    this.#limiter = BUDGETS[name]({ redis });
    this.#middleware = rateLimit({
      limiter: this.#limiter,
      key,
      cost: () => ESTIMATE,
      actualCost: ({ used }) => used,
    });
    this.#limiter.on('degraded', () => {});
    this.#limiter.on('decision', ({ id, cost, decision }) => {
      if (decision.allowed) this.#add(id, cost);
      if (decision.degraded) journal.count(`${name}: admissions in an outage`);
    });
    const app = express().use(this.#middleware, async (request, response) => {
      await sleep(randomInt(400));
      request.used = randomInt(3) === 0 ? randomInt(ESTIMATE) : randomInt(5000);
      this.#add(request.id, request.used - ESTIMATE);
      response.end();
    });
    this.#server = app.listen(0, '127.0.0.1');
    this.listening = once(this.#server, 'listening');
  }

  /** Makes one request. */
  async step() {
    const { port } = this.#server.address() ?? {};
    if (port === undefined) return;
    const request = http.get({ host: '127.0.0.1', port, agent: this.#agent }, (response) =>
      response.resume(),
    );
    if (randomInt(10) === 0) setTimeout(() => request.destroy(), 20);
    await new Promise((resolve) => request.on('error', () => {}).on('close', resolve));
  }

  /** Notes the ids for which nothing more is to come. */
  report() {
    const { pending, unwritten } = this.#limiter.stats();
    const now = Date.now();
    for (const id of this.#ids) {
      const account = accounts.get(id);
      const isOver = ++account.quietReports > QUIET_REPORTS && now > account.start + ID_LIFE_MS;
      if (isOver && pending + unwritten === 0) this.#finish(id);
    }
  }

  /** An orderly shutdown, with requests in flight. Whatever it leaves unwritten is judged as missing. */
  async close() {
    this.#server.close();
    if (randomInt(2) === 0) this.#server.closeAllConnections();
    await this.#middleware.close();
    await this.#limiter.close();
    this.#agent.destroy();
    for (const id of this.#ids) this.#finish(id, { atShutdown: true });
  }

  #add(id, units) {
    const account = accounts.get(id) ?? { budget: this.#name, id, due: 0, inDoubt: 0, start: Date.now() };
    account.due += units;
    account.quietReports = 0;
    accounts.set(id, account);
    this.#ids.add(id);
    return id;
  }

  #finish(id, marks) {
    this.#journal.noteAccount({ ...accounts.get(id), ...marks });
    accounts.delete(id);
    this.#ids.delete(id);
  }
}

module.exports = { Budget };
