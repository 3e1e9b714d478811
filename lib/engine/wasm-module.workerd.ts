// Stands in for `wasm-module.ts` in workerd, which compiles only modules that are imported.

import compiled from './engine.wasm';

export function wasmModule(): WebAssembly.Module {
  return compiled;
}
