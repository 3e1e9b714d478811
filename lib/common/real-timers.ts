// Node's timers, out of reach of a test's fake ones.
//
// Jest fakes only the globals. node:test, sinon and Vitest also replace what `node:timers` exports, so
// the functions are taken once. If they are fake by then, time comes from the idle timeout of a
// socket that never connects, which runs on Node's inner timers.

import type { Timers } from './timers';

interface Builtins {
  readonly timers: Pick<typeof import('node:timers'), 'setTimeout' | 'clearTimeout'> & {
    setImmediate(task: () => void): unknown;
  };
  readonly performance: { now(): number };
  /** These two are loaded only under fake timers. */
  net(): typeof import('node:net');
  threads(): typeof import('node:worker_threads');
}

/** sinon's have a clock, as Jest's and Vitest's do. Jest's legacy ones are mocks, and node:test's are bound. */
export function isFake(timer: object): boolean {
  return (
    'clock' in timer ||
    '_isMockFunction' in timer ||
    ('name' in timer && `${timer.name}`.startsWith('bound #'))
  );
}

export function realTimers(builtins: Builtins): Timers {
  const { performance } = builtins;
  const { setTimeout, clearTimeout, setImmediate } = builtins.timers;
  // When sinon fakes the global, it also hides the real `now` of Node's object behind its own.
  const clock = isFake(globalThis.performance) ? Object.getPrototypeOf(performance) : performance;
  const now = (clock.now ?? performance.now).bind(performance);
  const areFake = [setTimeout, clearTimeout, setImmediate].some(isFake);
  return areFake ? socketTimers(builtins, now) : timersOf(builtins.timers, now);
}

export function timersOf(
  { setTimeout, clearTimeout, setImmediate }: Builtins['timers'],
  now: Timers['now'],
): Timers {
  return {
    now,
    nextTurn: (task) => void setImmediate(task),
    timeout(ms, task) {
      const timer = setTimeout(task, ms);
      return () => clearTimeout(timer);
    },
    unrefTimeout: (ms, task) => void setTimeout(task, ms).unref?.(),
  };
}

function socketTimers({ net, threads }: Builtins, now: Timers['now']): Timers {
  const [{ Socket }, { MessageChannel }] = [net(), threads()];
  const unrefTimeout: Timers['unrefTimeout'] = (ms, task) =>
    void new Socket().setTimeout(Math.max(1, ms), task);
  const timeout: Timers['timeout'] = (ms, task) => {
    // A socket's timeout keeps no process alive, and an open port does.
    const { port1: port } = new MessageChannel();
    let isDue = true;
    const cancel = () => {
      isDue = false;
      port.close();
    };
    port.ref();
    unrefTimeout(ms, () => {
      if (!isDue) return;
      cancel();
      task();
    });
    return cancel;
  };
  return { now, nextTurn: (task) => void timeout(1, task), timeout, unrefTimeout };
}
