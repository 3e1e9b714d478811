/** How long `fetch` keeps an idle connection. */
const KEEP_ALIVE_MS = 4000;

/** Guesses which of a vendor's calls have to open a connection, which `fetch` does not say. */
export class Connections {
  /** When each idle one was last used, the latest last. */
  readonly #idleSince: number[] = [];

  /** Returns whether it is a new one. */
  take(now: number): boolean {
    const isNew = (this.#idleSince.pop() ?? Number.NEGATIVE_INFINITY) <= now - KEEP_ALIVE_MS;
    if (isNew) this.#idleSince.length = 0;
    return isNew;
  }

  giveBack(now: number): void {
    this.#idleSince.push(now);
  }
}
