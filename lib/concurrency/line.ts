import type { Timers } from '../common/timers';
import type { Demand, LineSource } from '../limiter/line';
import type { Permit } from './permit';
import type { PermitStore } from './store';

/** Another process's release is found by asking, less often the longer nothing comes free. */
const [FIRST_PAUSE_MS, LONGEST_PAUSE_MS] = [20, 500];

export function permitLineSource(store: PermitStore, timers: Timers): LineSource<Demand, Permit> {
  return {
    ask: (id, { limits }) => store.acquire(id, limits[0]),
    giveBack: (permit) => permit.release(),
    mostCost: ({ limits }) => limits[0],
    countsOf: ({ count }) => [count],
    // Partly at random, so that processes do not ask in step.
    pauseMs: (_denial, _tripMs, sleeps) =>
      Math.min(FIRST_PAUSE_MS * 2 ** sleeps, LONGEST_PAUSE_MS) * (1 - Math.random() / 2),
    sleep: store.sleep,
    now: timers.now,
  };
}
