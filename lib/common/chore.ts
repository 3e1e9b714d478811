import type { Timers } from './timers';

/** Background work that runs `ms` after it is asked for, however often that was. It keeps no process alive. */
export class Chore {
  /** Whether it is due or running. */
  isActive = false;
  #isWanted = false;

  /** If `task` gives true, it runs again. */
  constructor(
    readonly timers: Timers,
    readonly ms: number,
    readonly task: () => unknown,
  ) {}

  schedule(): void {
    this.#isWanted = true;
    if (this.isActive) return;
    this.isActive = true;
    this.timers.unrefTimeout(this.ms, this.#run);
  }

  readonly #run = async (): Promise<void> => {
    this.#isWanted = false;
    const wantsMore = (await this.task()) === true;
    this.isActive = false;
    if (wantsMore || this.#isWanted) this.schedule();
  };
}
