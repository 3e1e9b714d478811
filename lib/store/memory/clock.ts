import { invalid } from '../../common/errors';
import { warn } from '../../common/warnings';

/** Whole milliseconds that never go back: a step backwards counts as no time passed. */
export class Clock {
  readonly #own: (() => number) | undefined;
  #source: () => number = Date.now;
  #last = Number.NEGATIVE_INFINITY;
  #lostMs = 0;

  constructor(own: (() => number) | undefined) {
    this.#own = own;
  }

  /** The time that it last gave. */
  get last(): number {
    return this.#last + this.#lostMs;
  }

  now(): number {
    // Looked up each time, so that fake timers work.
    const source = this.#own ?? Date.now;
    if (source !== this.#source) this.#source = source;
    return this.#read();
  }

  /**
   * The time for a timer's task. It reads no global and calls no fake `Date.now`, since the timer may
   * fire after Jest has torn down the test's environment.
   */
  inBackground(): number {
    const isFake = !this.#own && !Function.prototype.toString.call(this.#source).includes('[native code]');
    return isFake ? this.last : this.#read();
  }

  #read(): number {
    const source = this.#source;
    const reading = source();
    const time = typeof reading === 'number' ? Math.floor(reading) : Number.NaN;
    if (!Number.isSafeInteger(time)) throw invalid("the clock's result", reading, 'a number of milliseconds');
    if (time < this.#last) this.#stepBack(this.#last - time);
    this.#last = time;
    return time + this.#lostMs;
  }

  #stepBack(ms: number): void {
    // The system's clock steps back now and then. One that does so often makes time run fast.
    if (this.#own && this.#lostMs === 0) {
      warn(
        'CLOCK',
        `the clock went back by ${ms} ms. Its times must be in order, or each step forward counts again and too much is admitted.`,
      );
    }
    this.#lostMs += ms;
  }
}
