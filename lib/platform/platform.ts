// What differs between Node with its addon and other runtimes. Each entry point picks one.

import type { RunCodec } from '../protocol/codec';
import type { Engine } from '../store/memory/engine';
import type { Destination } from '../transport/transport';

/** Real time, which a test's fake timers must not stop. */
export interface Timers {
  /** Milliseconds that never go back. */
  now(): number;
  /** Runs the task once the event loop has read its sockets. */
  nextTurn(task: () => void): void;
  /** Keeps the process alive, and returns a function that cancels it. */
  after(ms: number, task: () => void): () => void;
  /** Keeps no process alive. */
  later(ms: number, task: () => void): void;
}

export interface DiagnosticsChannel {
  readonly hasSubscribers: boolean;
  publish(message: unknown): void;
}

export type InContext = <Result>(task: () => Result) => Result;

export interface Platform {
  readonly timers: Timers;
  openEngine(longestMs: number, maxKeys: number): Engine;
  openCodec(): RunCodec;
  /** Reads a `redis` option that is no client. */
  nativeDestination(option: unknown): Destination;
  /** Runs the task if the process is about to end by itself, and returns a function that cancels that. */
  beforeExit(task: () => unknown): () => void;
  /** Gives a function that runs tasks in the present async context. */
  captureContext(): InContext;
  channel(name: string): DiagnosticsChannel;
  /** Whether this process is one of several that serve one app. */
  isWorker(): boolean;
}
