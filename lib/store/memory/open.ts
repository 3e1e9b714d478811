import { Warnings } from '../../common/warnings';
import { ANSWER } from '../../engine/engine';
import { chargeOf, readDecision, standingOf } from '../../model/decision';
import { mayAlert } from '../../model/request';
import type { Platform } from '../../platform/platform';
import type { Backend } from '../backend';
import type { StoreContext } from '../store';
import { Sharing, testMode } from './sharing';
import { MemoryTable } from './table';

const processWarnings = new Warnings();

export function warnIfWorker(platform: Platform): void {
  if (platform.isWorker()) {
    processWarnings.once(
      'PER_WORKER',
      "this process is one of several workers, and store: 'memory' counts in each on its own. Use Redis for one limit across them.",
    );
  }
}

/** By the global timers, so that fake ones work. */
export function globalTimeout(ms: number, task: () => void): () => void {
  const timer = setTimeout(task, ms);
  return () => clearTimeout(timer);
}

export function openMemory({ platform, policy, observers }: StoreContext): Backend {
  if (policy.store === 'memory') warnIfWorker(platform);
  let table = new MemoryTable(platform, policy);
  const sharing = new Sharing(platform, policy, table, policy.longestMs);
  table = sharing.current;
  testMode()?.resets.add(() => table.clear());
  return {
    store: {
      decide(id, request, finish) {
        const decision = readDecision(id, request, table.decideInTurn(id, request), ANSWER, false);
        if (observers.alerts?.isHeard && mayAlert(request))
          observers.alerts.raise(id, request, chargeOf(decision).standing);
        return finish(id, request, decision);
      },
      change(id, request) {
        const result = table.change(id, request);
        if (observers.alerts?.isHeard && mayAlert(request) && result >= 0)
          observers.alerts.raise(id, request, standingOf(request, table.open().numbers, ANSWER));
        return result;
      },
    },
    table: () => table,
    counts: sharing.counts,
    shareWithin(app) {
      sharing.shareWithin(app, table.keys + table.overrides.size === 0);
      table = sharing.current;
    },
    target: sharing.target,
    keyspace: () => table.name,
    fallbackName: () => table.name,
    leavePlace: (id, request) => table.leavePlace(id, request),
    ready: () => table.open(),
    close: () => sharing.isShared || table.clear(),
    gauges: () => ({ storeErrors: 0, pending: 0, ...table.gauges(), unwritten: 0, dropped: 0 }),
    sleep: globalTimeout,
  };
}
