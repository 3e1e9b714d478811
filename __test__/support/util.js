const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { performance } = require('node:perf_hooks');
const { setTimeout: sleep } = require('node:timers/promises');
const { stopLater } = require('./cleanup');

const root = path.join(__dirname, '../..');

/** Resolves to the first truthy result of `condition`. */
async function until(condition, timeoutMs = 30_000) {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    const result = await condition();
    if (result) return result;
    if (performance.now() > deadline) throw new Error(`Still false after ${timeoutMs} ms: ${condition}`);
    await sleep(10);
  }
}

function atOnce(count, task) {
  return Promise.all(Array.from({ length: count }, (_, index) => task(index)));
}

async function inTurn(count, task) {
  const results = [];
  for (let index = 0; index < count; index++) results.push(await task(index));
  return results;
}

const verdicts = (decisions) => decisions.map(({ allowed }) => allowed);
const admitted = (decisions) => decisions.filter(({ allowed }) => allowed).length;

function tempFolder() {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'sliding-'));
  stopLater(() => fs.rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** A seeded source of whole numbers: the Park-Miller generator. */
function seeded(seed) {
  let state = (seed + 1) * 7919;
  const below = (bound) => {
    state = (state * 48271) % 2147483647;
    return Math.floor((state / 2147483647) * bound);
  };
  return { below, pick: (items) => items[below(items.length)] };
}

module.exports = { admitted, atOnce, inTurn, root, seeded, sleep, tempFolder, until, verdicts };
