// Calls the limiter until told to stop, and reports every second what it saw.

const { setTimeout: sleep } = require('node:timers/promises');
const RateLimiter = require('../..');

const { targets, limit, seconds, ids, loops } = JSON.parse(process.argv[2]);
let report;
const newReport = () => ({ admissions: [], calls: 0, degraded: 0, longestMs: 0 });
let running = true;

async function drive(topology, limiter) {
  while (running) {
    // Half of the calls fight over a few ids. The rest bring new ones, which would show a leak.
    const id = Math.random() < 0.5 ? Math.floor(Math.random() * ids) : undefined;
    const start = Date.now();
    const { allowed, degraded } = await limiter.consume(id ?? `new:${Math.random()}`);
    const end = Date.now();
    report.calls++;
    report.degraded += Number(degraded);
    report.longestMs = Math.max(report.longestMs, end - start);
    if (allowed && !degraded && id !== undefined) report.admissions.push([topology, id, start, end]);
    await sleep(10);
  }
}

function send() {
  const sent = { ...report, rss: process.memoryUsage.rss() };
  report = newReport();
  return new Promise((resolve) => process.send(sent, resolve));
}

async function main() {
  report = newReport();
  process.on('message', () => {
    running = false;
  });
  const timer = setInterval(send, 1000);
  const drivers = Object.entries(targets).flatMap(([topology, redis]) => {
    const limiter = new RateLimiter(limit, seconds, { redis }).on('degraded', () => {});
    return Array.from({ length: loops }, () => drive(topology, limiter));
  });
  await Promise.all(drivers);
  clearInterval(timer);
  await send();
  process.disconnect();
}

main();
