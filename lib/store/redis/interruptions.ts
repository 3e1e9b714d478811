// Tells those who keep state alive in Redis that it may be gone, as after a restart that no call noticed.

import type { LinkWatcher, Transport } from '../../transport/transport';

export class Interruptions implements LinkWatcher {
  /** What Redis confirmed in reply to a command that was sent at a lower count may be gone. */
  count = 0;
  readonly #transport: Transport;
  readonly #listeners = new Set<() => void>();
  #isUntold = false;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  /** The listener is called when it is time to write state back. With none, nothing is watched. */
  watch(listener: () => void): void {
    const isFirst = this.#listeners.size === 0;
    this.#listeners.add(listener);
    if (isFirst) this.#transport.watch(this);
  }

  unwatch(listener: () => void): void {
    if (this.#listeners.delete(listener) && this.#listeners.size === 0) this.#transport.watch(undefined);
  }

  /** For a call that relies on that state, and might otherwise be the first on a new connection. */
  writeBackFirst(): void {
    if (!this.#isUntold) return;
    this.#isUntold = false;
    for (const listener of this.#listeners) listener();
  }

  disconnected(): void {
    this.count++;
    this.#isUntold = true;
  }

  /** It counts too, since a failover can lead to another server with no connection lost. */
  connected(): void {
    this.disconnected();
    this.writeBackFirst();
  }
}
