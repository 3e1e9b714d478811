// One process's copy of the notes on a vendor. It has one exchange with the board at a time, which takes all
// that was written since the last.

import type { PendingCount } from '../common/pending-count';
import type { StoreFailure } from '../store/failure';
import type { Board } from './board';
import { type Amount, type Note, Notes, plus } from './notes';

export class SharedNotes {
  /** As of the last exchange, with what this process has written since. */
  known = new Notes();
  #news = new Notes();
  readonly #board: Board;
  readonly #id: string;
  readonly #work: PendingCount;
  readonly #beforeExchange: () => void;
  #last: Promise<unknown> = Promise.resolve();
  #next: Promise<StoreFailure | undefined> | undefined;

  constructor(board: Board, id: string, work: PendingCount, beforeExchange: () => void) {
    this.#board = board;
    this.#id = id;
    this.#work = work;
    this.#beforeExchange = beforeExchange;
  }

  write(note: Note): void {
    for (const notes of [this.known, this.#news]) notes.write(note, this.#board.now());
  }

  addServed(amount: Amount): void {
    for (const notes of [this.known, this.#news]) notes.served = plus(notes.served, amount);
  }

  /** Resolves after an exchange that starts after this call, to its failure if it had one. */
  sync(): Promise<StoreFailure | undefined> {
    this.#next ??= this.#work.during(() => this.#last.then(() => this.#exchange()));
    this.#last = this.#next;
    return this.#next;
  }

  async #exchange(): Promise<StoreFailure | undefined> {
    this.#next = undefined;
    this.#beforeExchange();
    const news = this.#news;
    this.#news = new Notes();
    try {
      this.known = (await this.#board.exchange(this.#id, news)).merge(this.#news, this.#board.now());
      return undefined;
    } catch (failure) {
      const now = this.#board.now();
      this.#news = news.merge(this.#news, now).prune(now);
      this.known.prune(now);
      return failure as StoreFailure;
    }
  }
}
