// Runs the work that follows a response in its request's async context. Without this, a hang-up would run it in
// the socket's context, and a response that another request ends would run it in that request's.

import { AsyncLocalStorage, executionAsyncId } from 'node:async_hooks';
import { node } from '../platform/node';
import type { Ending } from './ending';

/** Marks contexts that descend from the request. They beat the captured one, since later middleware adds to them. */
const current = new AsyncLocalStorage<object>();

/** Before Node 24, tracking async context slows every promise, so we track only if the app already does. */
const IS_TRACKING_FREE = Number.parseInt(process.versions.node, 10) >= 24 || 'bun' in process.versions;

export class RequestContext {
  readonly #request: object;
  /** After an await, the async id is 0 unless something already tracks async context. */
  readonly #inCaptured = IS_TRACKING_FREE || executionAsyncId() !== 0 ? node.captureContext() : undefined;

  constructor(request: object) {
    this.#request = request;
  }

  /** Passes the request on to its handlers. */
  proceed(next: () => void): void {
    if (this.#inCaptured) current.run(this.#request, next);
    else next();
  }

  /** Wraps `task` so that it runs in the request's context, as does any callback that it gives to `afterHandler`. */
  around(task: (ending: Ending) => void): (ending: Ending) => void {
    return ({ wasDelivered, afterHandler }) => {
      const bound = afterHandler && ((next: () => void) => afterHandler(() => this.#run(next)));
      this.#run(() => task({ wasDelivered, afterHandler: bound }));
    };
  }

  #run(task: () => void): void {
    if (this.#inCaptured && current.getStore() !== this.#request) this.#inCaptured(task);
    else task();
  }
}
