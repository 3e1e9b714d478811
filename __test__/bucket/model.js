// The bucket's contract in exact arithmetic: the units in use, times the window, as one BigInt.

const ceilDiv = (a, b) => (a + b - 1n) / b;
const MAX_HELD = 2_000_000_000_000n;

class BucketModel {
  used = 0n;
  rate = 0n;
  at = 0;
  blockedUntil = 0;
  /** Stands for the time since the bucket was last full. */
  era = {};

  constructor(windowMs, blockMs = 0) {
    Object.assign(this, { window: BigInt(windowMs), blockMs });
  }

  get count() {
    return ceilDiv(this.used, this.window);
  }

  giveBack(parts) {
    this.used = parts < this.used ? this.used - parts : 0n;
    if (this.used === 0n) this.era = {};
  }

  pass(now) {
    this.giveBack(BigInt(now - this.at) * this.rate);
    this.at = now;
  }

  /** How long it takes until at most `units` are in use. */
  timeUntil(units, rate) {
    const excess = this.used - BigInt(units) * this.window;
    if (excess <= 0n) return 0;
    return rate === 0 ? Number.POSITIVE_INFINITY : Number(ceilDiv(excess, BigInt(rate)));
  }

  /** The Decision without its `windows`, and the charge if there was one. */
  decide(method, now, { cost, limit, burst }) {
    this.pass(now);
    const wasBlocked = now < this.blockedUntil;
    const wait = cost > burst ? Number.POSITIVE_INFINITY : this.timeUntil(burst - cost, limit);
    const allowed = !wasBlocked && wait === 0;
    const isCharged = allowed && method !== 'peek';
    if (method !== 'peek' && cost > 0) this.rate = BigInt(limit);
    if (isCharged) this.used += BigInt(cost) * this.window;
    if (!allowed && !wasBlocked && method !== 'peek') this.blockedUntil = now + this.blockMs;
    const count = Number(this.count);
    const decision = {
      allowed,
      limit: burst,
      count,
      remaining: now < this.blockedUntil ? 0 : Math.max(0, burst - count),
      retryAfterMs: allowed ? 0 : Math.max(wait, this.blockedUntil - now),
      resetMs: this.timeUntil(Math.max(0, Math.min(count, burst) - 1), limit),
      degraded: false,
    };
    return { decision, charge: isCharged ? { units: cost, limit, era: this.era } : undefined };
  }

  refund(now, charge, most) {
    this.pass(now);
    const asked = Math.min(most, charge.units);
    const taken = charge.era === this.era ? Math.min(asked, Number(this.count)) : 0;
    charge.units -= asked;
    this.giveBack(BigInt(taken) * this.window);
    return taken;
  }

  settle(now, charge, actualCost) {
    const excess = BigInt(actualCost - charge.units);
    if (excess <= 0n) return this.refund(now, charge, -Number(excess));
    this.pass(now);
    if (this.used === 0n) this.rate = BigInt(charge.limit);
    this.used += (excess < MAX_HELD - this.count ? excess : MAX_HELD - this.count) * this.window;
  }

  reset() {
    this.giveBack(this.used);
    this.blockedUntil = 0;
  }
}

module.exports = { BucketModel };
