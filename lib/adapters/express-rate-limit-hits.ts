import { AsyncLocalStorage } from 'node:async_hooks';
import type { ServerResponse } from 'node:http';
import { hasEnded, wasDelivered } from '../http/connection';
import { CurrentResponse } from '../http/current-response';
import type { Decision } from '../public';

interface Hit {
  readonly id: string;
  readonly decision: Promise<Decision>;
  /** Known once the response has ended. */
  wasDelivered?: boolean;
}

/**
 * `decrement` does not say which hit to take back. It is also called for denied requests, which charged nothing,
 * and for clients that hung up. So the request's async context holds its hit, and how the response ended.
 */
export class RequestHits {
  readonly #context = new AsyncLocalStorage<Hit>();
  readonly #response = new CurrentResponse();

  constructor() {
    this.#response.follow();
  }

  /** Makes `hit` the current request's hit. */
  enter(hit: Hit): void {
    this.#context.enterWith(hit);
    const response = this.#response.get();
    if (response) this.#followToEnd(hit, response);
  }

  current(): Hit | undefined {
    return this.#context.getStore();
  }

  stop(): void {
    this.#response.stop();
    this.#context.disable();
  }

  #followToEnd(hit: Hit, response: ServerResponse): void {
    // If the response has finished, the hit belongs to work that outlived the request.
    if (response.writableFinished) return;
    if (hasEnded(response.req, response)) {
      hit.wasDelivered = false;
      return;
    }
    for (const event of ['finish', 'close']) {
      response.prependOnceListener(event, () => {
        hit.wasDelivered ??= event === 'finish' && wasDelivered(response);
        // Versions 6 and 7 call `decrement` from these events, which have the socket's context.
        this.#context.enterWith(hit);
      });
    }
  }
}
