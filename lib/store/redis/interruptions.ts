// Tells holders of permits that Redis may have lost them, as in a restart that no call noticed.

import type { LinkWatcher, Transport } from '../../transport/transport';

export class Interruptions implements LinkWatcher {
  /** How many there have been. Whatever was written before the last one may be gone. */
  count = 0;
  readonly #transport: Transport;
  readonly #listeners = new Set<() => Promise<void>>();
  #isUntold = false;
  #writingBack: Promise<void> | undefined;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  /** The listener writes its state back, and resolves when Redis has answered. */
  watch(listener: () => Promise<void>): void {
    const isFirst = this.#listeners.size === 0;
    this.#listeners.add(listener);
    if (isFirst) this.#transport.watch(this);
  }

  unwatch(listener: () => Promise<void>): void {
    if (this.#listeners.delete(listener) && this.#listeners.size === 0) this.#transport.watch(undefined);
  }

  /** What a call that relies on that state must wait for. The call may be the first on a new connection. */
  writeBackFirst(): Promise<void> | undefined {
    if (!this.#transport.isHealthy) return undefined;
    if (this.#isUntold) this.writeBack();
    return this.#writingBack;
  }

  writeBack(): void {
    this.#isUntold = this.#listeners.size > 0;
    if (this.#isUntold) this.#writingBack ??= this.#tell();
  }

  disconnected(): void {
    this.count++;
    this.#isUntold = true;
  }

  /** A new connection counts too, since a failover can lead to another server with none lost. */
  connected(): void {
    this.count++;
    this.writeBack();
  }

  async #tell(): Promise<void> {
    do {
      this.#isUntold = false;
      await Promise.all(Array.from(this.#listeners, (listener) => listener()));
    } while (this.#isUntold && this.#transport.isHealthy);
    this.#writingBack = undefined;
  }
}
