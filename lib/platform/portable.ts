// Any runtime with WebAssembly. It imports none of Node's modules.

import { unsupported } from '../common/errors';
import { isFake, realTimers, timersOf } from '../common/real-timers';
import type { Timers } from '../common/timers';
import { openWasmCodec } from '../engine/wasm-codec';
import { WasmEngine } from '../engine/wasm-engine';
import type { Platform } from './platform';
import { beforeExit, contextCapturer } from './process';

const NO_CHANNEL = { hasSubscribers: false, publish() {} };

/** Runs at load, before a test installs fake timers. If they are fake already, Node's modules give real ones. */
function takeTimers(): Timers {
  const { setTimeout, clearTimeout, setImmediate = setTimeout, performance, process } = globalThis;
  const globals = [setTimeout, clearTimeout, setImmediate, performance];
  if (process?.getBuiltinModule !== undefined && globals.some(isFake)) {
    return realTimers({
      timers: process.getBuiltinModule('node:timers'),
      performance: process.getBuiltinModule('node:perf_hooks').performance,
      net: () => process.getBuiltinModule('node:net'),
      threads: () => process.getBuiltinModule('node:worker_threads'),
    });
  }
  return timersOf({ setTimeout, clearTimeout, setImmediate }, performance.now.bind(performance));
}

export const portable: Platform = {
  timers: takeTimers(),
  openEngine: (settings) => new WasmEngine(settings),
  openCodec: openWasmCodec,
  nativeDestination() {
    throw unsupported(
      "the wasm build has no Redis connection of its own. Pass an ioredis or node-redis client as `redis`. Set store: 'memory' instead to let each process, isolate or tab count on its own.",
    );
  },
  beforeExit,
  captureContext: contextCapturer(globalThis.process?.getBuiltinModule?.('node:async_hooks')),
  channel: (name) =>
    globalThis.process?.getBuiltinModule?.('node:diagnostics_channel')?.channel(name) ?? NO_CHANNEL,
  isWorker: () => false,
};
