// How full the limits of one topology got. It keeps only recent uses, so a long run needs no more memory.

const { fullestSpan, leastBurst, mostAtOnce } = require('../overlap');
const { LIMITS, periodEndOf, WINDOW_MS } = require('./plan');

/** Far longer than a report is late. A use that is missing can hide a fault, but never fake one. */
const KEPT_MS = 30_000;

/** By rule: the lowest limit under which one id could have had these uses. */
const MEASURES = {
  log: (uses) => fullestSpan(uses, WINDOW_MS),
  permits: mostAtOnce,
  bucket: (uses, { rate }) => leastBurst(uses, rate, WINDOW_MS),
  quota: (uses) =>
    Math.max(
      uses.filter(({ id, end }) => end < periodEndOf(id)).length,
      uses.filter(({ id, start }) => start >= periodEndOf(id)).length,
    ),
};

class Usage {
  #losses = [];
  /** By limiter. */
  #uses = Object.fromEntries(Object.keys(LIMITS).map((name) => [name, []]));

  /** Runs a fault by which Redis may lose data. */
  async excusing(fault) {
    const loss = { start: Date.now(), end: Number.POSITIVE_INFINITY };
    this.#losses.push(loss);
    await fault();
    loss.end = Date.now();
  }

  /** A window after a loss, no span holds a hit or a lot that Redis forgot. */
  isExcused({ start, end }) {
    return this.#losses.some((loss) => loss.start <= end && start <= loss.end + WINDOW_MS);
  }

  /** Returns whether the use counts. */
  add(use) {
    if (this.isExcused(use)) return false;
    this.#uses[use.name].push(use);
    return true;
  }

  /** How full any id got, among the uses that started from `since`. */
  fullest(name, since = 0) {
    const uses = this.#uses[name].filter(({ start }) => start >= since);
    const measure = MEASURES[LIMITS[name].rule ?? 'log'];
    const usesOf = (id) => uses.filter((use) => use.id === id);
    return Math.max(
      0,
      ...Array.from(new Set(uses.map(({ id }) => id)), (id) => measure(usesOf(id), LIMITS[name])),
    );
  }

  forgetOld() {
    const oldest = Date.now() - KEPT_MS;
    for (const [name, uses] of Object.entries(this.#uses))
      this.#uses[name] = uses.filter(({ end }) => end >= oldest);
  }
}

module.exports = { Usage };
