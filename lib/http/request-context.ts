// Runs the work that follows a response in its request's async context. Without this, a hang-up would run it in
// the socket's context, and a response that another request ends would run it in that request's.

import { AsyncLocalStorage, executionAsyncId } from 'node:async_hooks';
import { node } from '../platform/node';
import type { Ending } from './ending';
import type { HandlerWatch } from './handler-watch';

/** Marks contexts that descend from the request. They beat the captured one, since later middleware adds to them. */
const current = new AsyncLocalStorage<object>();

/** Before Node 24, tracking async context slows every promise, so we track only if the app already does. */
const IS_TRACKING_FREE = Number.parseInt(process.versions.node, 10) >= 24 || 'bun' in process.versions;

/** Passes a request on to its handlers. */
export type Proceed = (next: () => void) => void;

/**
 * Runs `task` in the request's context when the response has ended, and likewise any callback that it gives to
 * `afterHandler`. Returns nothing if there is no context to keep.
 */
export function followInContext(
  request: object,
  watch: HandlerWatch,
  task: (ending: Ending) => void,
): Proceed | undefined {
  // After an await, the async id is 0 unless something already tracks async context.
  if (!IS_TRACKING_FREE && executionAsyncId() === 0) return void watch.whenEnded(task);
  const inCaptured = node.captureContext();
  const run = (work: () => void) => (current.getStore() === request ? work() : inCaptured(work));
  watch.whenEnded(({ wasDelivered, afterHandler }) => {
    const bound = afterHandler && ((next: () => void) => afterHandler(() => run(next)));
    run(() => task({ wasDelivered, afterHandler: bound }));
  });
  return (next) => current.run(request, next);
}
