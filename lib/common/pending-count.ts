/** Counts work that has begun and not ended, so that `close` can wait for it. */
export class PendingCount {
  count = 0;
  #waiting: (() => void)[] | undefined;

  begin(): void {
    this.count++;
  }

  end(): void {
    if (--this.count > 0 || this.#waiting === undefined) return;
    for (const resolve of this.#waiting) resolve();
    this.#waiting = undefined;
  }

  /** Counts the work until it has ended. */
  async during<Result>(work: () => Result | Promise<Result>): Promise<Result> {
    this.begin();
    try {
      return await work();
    } finally {
      this.end();
    }
  }

  async drain(): Promise<void> {
    if (this.count === 0) return;
    await new Promise<void>((resolve) => {
      this.#waiting = [...(this.#waiting ?? []), resolve];
    });
  }
}
