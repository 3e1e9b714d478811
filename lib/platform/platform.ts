// What differs between Node with its addon and other runtimes. Each entry point picks one.

import type { RunCodec } from '../addon';
import type { Timers } from '../common/timers';
import type { Engine, EngineSettings } from '../engine/engine';
import type { Destination } from '../transport/transport';

export interface DiagnosticsChannel {
  readonly hasSubscribers: boolean;
  publish(message: unknown): void;
}

export type InContext = <Result>(task: () => Result) => Result;

export interface Platform {
  readonly timers: Timers;
  openEngine(settings: EngineSettings): Engine;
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
