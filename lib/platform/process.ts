// Features that only Node and compatible runtimes have. It imports no Node module, so any runtime can load it.

import type { InContext } from './platform';

/** The tasks share one listener, since Node warns of a leak at the eleventh. */
const exitTasks = new Set<() => unknown>();

function runExitTasks(): void {
  for (const task of exitTasks) task();
}

export function beforeExit(task: () => unknown): () => void {
  if (exitTasks.add(task).size === 1) globalThis.process?.on?.('beforeExit', runExitTasks);
  return () => {
    if (exitTasks.delete(task) && exitTasks.size === 0) globalThis.process?.off?.('beforeExit', runExitTasks);
  };
}

export function contextCapturer(hooks: typeof import('node:async_hooks') | undefined): () => InContext {
  // Some runtimes have the module without this class.
  if (!hooks?.AsyncResource) return () => (task) => task();
  class Context extends hooks.AsyncResource {
    /** Tells Jest's --detectOpenHandles that it keeps nothing open. */
    hasRef() {
      return false;
    }
  }
  return () => {
    const context = new Context('sliding-limiter');
    return (task) => context.runInAsyncScope(task);
  };
}
