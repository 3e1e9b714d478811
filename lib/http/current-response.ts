import { AsyncLocalStorage } from 'node:async_hooks';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import type { ServerResponse } from 'node:http';

const REQUEST_START = 'http.server.request.start';

/**
 * Finds the current request's response, which other packages' middleware does not pass to a store.
 * Node publishes only HTTP/1 requests. Tracking async context slows promises, so it starts only at `follow`.
 */
export class CurrentResponse {
  readonly #context = new AsyncLocalStorage<ServerResponse>();
  readonly #enter = (message: unknown) =>
    this.#context.enterWith((message as { response: ServerResponse }).response);

  follow(): void {
    subscribe(REQUEST_START, this.#enter);
  }

  stop(): void {
    unsubscribe(REQUEST_START, this.#enter);
    this.#context.disable();
  }

  get(): ServerResponse | undefined {
    return this.#context.getStore();
  }

  setHeaders(headers: Readonly<Record<string, string>>): void {
    const response = this.get();
    if (response === undefined || response.headersSent) return;
    for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
  }
}
