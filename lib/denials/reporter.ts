// Sends a process's denials to Redis, apart from its decisions. A failure here does not start an outage.

import { Chore } from '../common/chore';
import type { DeniedId } from '../public';
import type { StoreFailure } from '../store/failure';
import type { StoreContext } from '../store/store';
import { SLICE_MS } from './hour';
import type { StoredDenials } from './stored';
import { Summary } from './summary';

const WRITE_EVERY_MS = 1000;

export class Reporter {
  readonly #context: StoreContext;
  readonly #stored: StoredDenials;
  #unsent = new Summary();
  #failingSince: number | undefined;
  readonly #writing: Chore;
  #isClosed = false;
  /** Reads and writes take turns, so that a read sees each denial once. */
  #queue: Promise<unknown> = Promise.resolve();
  #nextRead: Promise<DeniedId[]> | undefined;

  constructor(context: StoreContext, stored: StoredDenials) {
    this.#context = context;
    this.#stored = stored;
    this.#writing = new Chore(context.platform.timers, WRITE_EVERY_MS, async () => {
      await this.#enqueue(() => this.#write());
      return this.#unsent.entries.size > 0;
    });
  }

  add(id: string): void {
    if (this.#isClosed) return;
    this.#unsent.add(id);
    this.#writing.schedule();
  }

  /** What Redis has, and what this process has yet to send. */
  list(): Promise<DeniedId[]> {
    this.#nextRead ??= this.#enqueue(async () => {
      this.#nextRead = undefined;
      return [...(await this.#stored.list()), ...this.#unsent.list()];
    });
    return this.#nextRead;
  }

  async close(): Promise<void> {
    await this.#enqueue(() => this.#write());
    this.#isClosed = true;
    this.#unsent = new Summary();
  }

  #enqueue<Result>(task: () => Promise<Result>): Promise<Result> {
    const result = this.#queue.then(task);
    this.#queue = result.catch(() => {});
    return result;
  }

  async #write(): Promise<void> {
    const sent = this.#unsent;
    if (sent.entries.size === 0) return;
    this.#unsent = new Summary();
    try {
      await this.#stored.add(sent);
      this.#failingSince = undefined;
    } catch (failure) {
      this.#onWriteFailure(sent, failure as StoreFailure);
    }
  }

  #onWriteFailure(sent: Summary, { error, mayHaveRun }: StoreFailure): void {
    const { platform, warnings } = this.#context;
    if (error?.code === 'STORE_REFUSED') {
      warnings.once('DENIALS', `trackDenials cannot write. Decisions are not affected. ${error.message}`);
    }
    const now = platform.timers.now();
    this.#failingSince ??= now;
    // Drop the denials after a whole slice of failures, since Redis would count them as new.
    if (now - this.#failingSince > SLICE_MS) this.#failingSince = undefined;
    else if (!mayHaveRun) this.#unsent.merge(sent);
  }
}
