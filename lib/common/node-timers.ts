import { performance } from 'node:perf_hooks';
import { clearTimeout, setImmediate, setTimeout } from 'node:timers';
import { realTimers } from './real-timers';

export const timers = realTimers({
  timers: { clearTimeout, setImmediate, setTimeout },
  performance,
  net: () => require('node:net'),
  threads: () => require('node:worker_threads'),
});
