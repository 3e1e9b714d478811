// Runs every workload on every topology until told to stop, and reports what it saw as it goes.

const { setTimeout: sleep } = require('node:timers/promises');
const { Budget } = require('./budget');
const { Journal } = require('./journal');
const { BUDGETS } = require('./plan');
const { WORKLOADS } = require('./workloads');

/** A process that is killed takes what it has not reported with it. */
const REPORT_EVERY_MS = 250;
const [BUDGET_LOOPS, BUDGET_PAUSE_MS] = [1, 50];

const targets = Object.entries(JSON.parse(process.argv[2])).map(([topology, redis]) => ({
  topology,
  redis,
  journal: new Journal(),
}));
const budgets = targets.flatMap((target) => Object.keys(BUDGETS).map((name) => new Budget(name, target)));
const workloads = process.argv[3] === 'budget only' ? [] : WORKLOADS;
let isRunning = true;

async function repeat(step, pauseMs) {
  while (isRunning) {
    await step();
    await sleep(pauseMs);
  }
}

function report() {
  for (const budget of budgets) budget.report();
  const pages = targets.map(({ topology, journal }) => ({ topology, ...journal.turnPage() }));
  return new Promise((resolve) => process.send({ pages, rss: process.memoryUsage.rss() }, resolve));
}

async function main() {
  const stopped = new Promise((resolve) => process.on('message', resolve).on('disconnect', resolve));
  const shutDown = stopped.then(() => {
    isRunning = false;
    return Promise.all(budgets.map((budget) => budget.close()));
  });
  await Promise.all(budgets.map(({ listening }) => listening));
  const timer = setInterval(report, REPORT_EVERY_MS);
  const running = targets.flatMap(({ redis, journal }) =>
    workloads.flatMap(({ prepare, loops, pauseMs }) => {
      const step = prepare(redis, journal);
      return Array.from({ length: loops }, () => repeat(step, pauseMs));
    }),
  );
  const spending = budgets.flatMap((budget) =>
    Array.from({ length: BUDGET_LOOPS }, () => repeat(() => budget.step(), BUDGET_PAUSE_MS)),
  );
  await Promise.all([...running, ...spending, shutDown]);
  clearInterval(timer);
  await report();
  if (process.connected) process.disconnect();
}

main();
