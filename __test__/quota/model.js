// One id under a quota, written as plainly as docs/reference/rules.md has it.

const { periodAround } = require('./periods');
const { DAY_MS } = require('./support');

const NOMINAL_MS = { day: DAY_MS, week: 7 * DAY_MS, month: 31 * DAY_MS, year: 366 * DAY_MS };

class QuotaModel {
  /** The periods that had a charge, oldest first. */
  #periods = [];
  #credits = 0;
  #creditsUntil = 0;

  constructor(period, clock) {
    Object.assign(this, { period, clock, ms: NOMINAL_MS[period] });
  }

  get credits() {
    return this.clock.now < this.#creditsUntil ? this.#credits : 0;
  }

  #current(plan) {
    const last = this.#periods.at(-1);
    if (last?.end > this.clock.now) return last;
    let [start, end] = periodAround(this.clock.now, this.period, plan);
    const endAfter = (time) => periodAround(time, this.period, plan)[1];
    // How far changes of calendar have brought the periods forward.
    let gain = 0;
    if (last && last.end + 2 * this.ms > this.clock.now) {
      const gainIfUntil = (time) => Math.max(0, last.gain + last.nextEnd - time);
      if (end < last.end + this.ms / 2 || gainIfUntil(end) > this.ms / 2) end = endAfter(end);
      if (start < last.end + this.ms / 2) start = last.end;
      gain = Math.min(gainIfUntil(end), this.ms / 2);
    }
    return { start, end, nextEnd: endAfter(end), gain, count: 0, paid: 0 };
  }

  #open(plan) {
    const period = Object.assign(this.#current(plan), { limit: plan.limit });
    if (!this.#periods.includes(period)) this.#periods.push(period);
    return period;
  }

  usage(plan) {
    const { start, end, count } = this.#current(plan);
    const before = this.#periods.find((period) => period.end === start);
    const dates = (period) => ({ periodStart: new Date(period.start), periodEnd: new Date(period.end) });
    return {
      limit: plan.limit,
      count,
      remaining: Math.max(0, plan.limit - count) + this.credits,
      credits: this.credits,
      ...dates({ start, end }),
      previous: before ? { count: before.count, ...dates(before) } : null,
      degraded: false,
    };
  }

  /** The period that was charged, if the cost fits. */
  consume(plan, cost) {
    if (cost > this.usage(plan).remaining) return undefined;
    const period = this.#open(plan);
    this.charge(period, cost);
    return period;
  }

  charge(period, units) {
    const paid = Math.min(this.credits, Math.max(0, units - Math.max(0, period.limit - period.count)));
    [period.count, period.paid, this.#credits] = [
      period.count + units,
      period.paid + paid,
      this.credits - paid,
    ];
  }

  /** `limit` is that of the call which is settled. */
  overdraw(period, units, limit) {
    if (period.end > this.clock.now) period.limit = Math.max(period.limit, limit);
    this.charge(period, units);
  }

  refund(period, units) {
    const taken = Math.min(units, period.count);
    const repaid = Math.min(taken, period.paid);
    [period.count, period.paid, this.#credits] = [
      period.count - taken,
      period.paid - repaid,
      this.credits + repaid,
    ];
    return taken;
  }

  setUsage(plan, count) {
    const period = this.#open(plan);
    Object.assign(period, { count, paid: Math.min(period.paid, count) });
  }

  grant(credits) {
    [this.#credits, this.#creditsUntil] = [this.credits + credits, this.clock.now + 366 * DAY_MS];
  }
}

module.exports = { QuotaModel };
