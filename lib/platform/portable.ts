// Any runtime with WebAssembly. It imports none of Node's modules.

import { unsupported } from '../errors';
import { WasmEngine } from '../store/memory/wasm-engine';
import { openWasmCodec } from '../wasm/codec';
import type { Platform } from './platform';
import { beforeExit, contextCapturer } from './process';

// Taken now, before a test installs fake timers.
const {
  setTimeout: schedule,
  clearTimeout: cancel,
  setImmediate: soon = schedule,
  performance: clock,
} = globalThis;

const UNHEARD = { hasSubscribers: false, publish() {} };

export const portable: Platform = {
  timers: {
    now: () => clock.now(),
    nextTurn: (task) => void soon(task),
    after(ms, task) {
      const timer = schedule(task, ms);
      return () => cancel(timer);
    },
    later: (ms, task) => void schedule(task, ms).unref?.(),
  },
  openEngine: (longestMs, maxKeys) => new WasmEngine(longestMs, maxKeys),
  openCodec: openWasmCodec,
  nativeDestination() {
    throw unsupported(
      "the wasm build has no Redis connection of its own. Pass an ioredis or node-redis client as `redis`. Set store: 'memory' instead to let each process, isolate or tab count on its own.",
    );
  },
  beforeExit,
  captureContext: contextCapturer(globalThis.process?.getBuiltinModule?.('node:async_hooks')),
  channel: (name) =>
    globalThis.process?.getBuiltinModule?.('node:diagnostics_channel')?.channel(name) ?? UNHEARD,
  isWorker: () => false,
};
