import type { RunCodec } from '../addon';
import { wasmModule } from './wasm-module';

/** Those of `src/wasm.rs`. */
interface Exports {
  readonly memory: WebAssembly.Memory;
  open_codec(seed: bigint): void;
  reserve(numberCount: number, byteCount: number): number;
  run_codec(task: number, numberCount: number, byteCount: number): number;
}

/** It starts at first use: workerd allows no random numbers while a module loads. */
export function openWasmCodec(): RunCodec {
  const module = wasmModule();
  let exports: Exports | undefined;

  return (task, numbers, numberCount, bytes, byteCount) => {
    if (exports === undefined) {
      exports = new WebAssembly.Instance(module).exports as unknown as Exports;
      exports.open_codec(crypto.getRandomValues(new BigUint64Array(1))[0]);
    }
    // A call may grow the memory, which replaces its buffer.
    const { memory } = exports;
    const input = exports.reserve(numberCount, byteCount);
    new Float64Array(memory.buffer, input).set(numbers.subarray(0, numberCount));
    new Uint8Array(memory.buffer, input + 8 * numberCount).set(bytes.subarray(0, byteCount));
    const output = exports.run_codec(task, numberCount, byteCount) + 8;
    return memory.buffer.slice(output, output + new Float64Array(memory.buffer, output - 8, 1)[0]);
  };
}
