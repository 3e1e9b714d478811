// Node's timers, out of reach of a test's fake ones.
//
// Jest fakes only the globals. node:test, sinon and Vitest also replace what `node:timers` exports, so we take
// the functions once, at load. If they are fake already, we use the idle timeout of a socket that never
// connects, which runs on Node's internal timers.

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

/** Fakes from sinon, Jest and Vitest have a `clock`. Jest's legacy fakes are mocks, and node:test's are bound. */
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
  // When sinon fakes the global `performance`, it also shadows `now` on Node's. The prototype has the real one.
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
    // A socket's timeout does not keep the process alive, so an open port does that.
    const { port1: port } = new MessageChannel();
    let isPending = true;
    const cancel = () => {
      isPending = false;
      port.close();
    };
    port.ref();
    unrefTimeout(ms, () => {
      if (!isPending) return;
      cancel();
      task();
    });
    return cancel;
  };
  return { now, nextTurn: (task) => void timeout(1, task), timeout, unrefTimeout };
}
