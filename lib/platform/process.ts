// What only Node and its like have. Each is looked up on `process`, so that any runtime can load this.

import type { InContext } from './platform';

/** One listener for all, since Node warns of a leak at the eleventh. */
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

export function captureContext(hooks: typeof import('node:async_hooks') | undefined): InContext {
  // Some runtimes have the module without this class.
  const resource = hooks?.AsyncResource && new hooks.AsyncResource('sliding-limiter');
  return (task) => (resource ? resource.runInAsyncScope(task) : task());
}
