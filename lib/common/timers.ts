/** A longer delay overflows a timer, which then fires at once. */
export const MAX_DELAY_MS = 2 ** 31 - 1;

/** Real time, which a test's fake timers must not stop. */
export interface Timers {
  /** Milliseconds that never go back. */
  now(): number;
  /** Runs the task once the event loop has read its sockets. */
  nextTurn(task: () => void): void;
  /** Keeps the process alive, and returns a function that cancels it. */
  timeout(ms: number, task: () => void): () => void;
  /** Keeps no process alive. */
  unrefTimeout(ms: number, task: () => void): void;
}
