// The ids of a load, and the orders in which it calls them. An order maps a call's number to an index.

const { seeded } = require('../__test__/support/util');
const { countUpTo } = require('./steady-state');

/** They are drawn beforehand and repeated, so that drawing costs no contender anything. */
const DRAWS = 2 ** 18;
const GRAIN = 2 ** 30;

const idsOf = (count) => Array.from({ length: count }, (_, index) => `user:${index}`);

const inRotation = (ids) => (number) => number % ids.length;

/** The nth id gets 1/n of the calls of the first. */
function zipf(idCount, seed = 0) {
  let total = 0;
  const bounds = Array.from({ length: idCount }, (_, index) => {
    total += 1 / (index + 1);
    return total;
  });
  const { below } = seeded(seed);
  const draws = Uint32Array.from({ length: DRAWS }, () => countUpTo(bounds, (below(GRAIN) / GRAIN) * total));
  return (number) => draws[number % DRAWS];
}

/**
 * The order of an ordinary fleet's calls. After two calls in three, the id comes back 1 to 30 s later, and
 * new ids fill the rest. The traffic began long before call 0, so those shares hold from the start.
 */
function newAndReturning(callCount, perSecond) {
  const { below } = seeded(0);
  const lead = 300 * perSecond;
  const indexes = new Int32Array(lead + callCount).fill(-1);
  let idCount = 0;
  for (const number of indexes.keys()) {
    if (indexes[number] < 0) indexes[number] = idCount++;
    if (below(3) === 0) continue;
    const next = indexes.indexOf(-1, number + perSecond + below(29 * perSecond));
    if (next >= 0) indexes[next] = indexes[number];
  }
  return (number) => indexes[lead + number];
}

module.exports = { idsOf, newAndReturning, inRotation, zipf };
