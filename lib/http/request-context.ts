// Runs the work that follows a response in its request's async context. A hang-up comes from the socket's, and
// even a response may be ended from another request's.

import { AsyncLocalStorage, executionAsyncId } from 'node:async_hooks';
import { node } from '../platform/node';
import type { Ending } from './ending';

/** Tells a context that stems from the request. That one is better than ours, since later middleware adds to it. */
const current = new AsyncLocalStorage<object>();

/** Before Node 24, following a context slows every promise. So it is left off unless the app has turned it on. */
const IS_FREE = Number.parseInt(process.versions.node, 10) >= 24 || 'bun' in process.versions;

export class RequestContext {
  readonly #request: object;
  /** After an await, promises have an id only if something follows them. */
  readonly #inOwn = IS_FREE || executionAsyncId() !== 0 ? node.captureContext() : undefined;

  constructor(request: object) {
    this.#request = request;
  }

  /** Passes the request on to its handlers. */
  proceed(next: () => void): void {
    if (this.#inOwn) current.run(this.#request, next);
    else next();
  }

  /** `task`, and what it leaves for the handler's end, run in the context. */
  around(task: (ending: Ending) => void): (ending: Ending) => void {
    return ({ wasDelivered, afterHandler }) => {
      const bound = afterHandler && ((next: () => void) => afterHandler(() => this.#run(next)));
      this.#run(() => task({ wasDelivered, afterHandler: bound }));
    };
  }

  #run(task: () => void): void {
    if (this.#inOwn && current.getStore() !== this.#request) this.#inOwn(task);
    else task();
  }
}
