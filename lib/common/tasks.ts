import type { Timers } from './timers';

/** Work that a shutdown waits for. Unlike `PendingCount`, it does not wait for work that begins later. */
export class Tasks {
  readonly #open = new Set<Promise<unknown>>();

  get count(): number {
    return this.#open.size;
  }

  add(task: Promise<unknown>): void {
    const remove = () => this.#open.delete(task);
    this.#open.add(task);
    task.then(remove, remove);
  }

  /** Resolves once the tasks that are open now have ended. */
  ended(): Promise<unknown> {
    return Promise.allSettled(this.#open);
  }

  clear(): void {
    this.#open.clear();
  }
}

/** Resolves to whether the work ended in time. */
export function endsWithin(ms: number, timeout: Timers['timeout'], work: Promise<unknown>): Promise<boolean> {
  return new Promise((resolve) => {
    const cancel = timeout(ms, () => resolve(false));
    work.finally(cancel).then(() => resolve(true));
  });
}
