import type { RunCodec } from '../addon';
import { wasmModule } from './wasm-module';

/** `reserve` and `run_codec` give the address of the places and lengths of the numbers and the bytes. */
interface Exports {
  readonly memory: WebAssembly.Memory;
  open_codec(seed: bigint): void;
  reserve(numberCount: number, byteCount: number): number;
  run_codec(task: number): number;
}

/** It starts at first use: workerd allows no random numbers while a module loads. */
export function openWasmCodec(): RunCodec {
  const module = wasmModule();
  let exports: Exports | undefined;

  function views(address: number): [Float64Array, Uint8Array] {
    const { buffer } = (exports as Exports).memory;
    const places = new Uint32Array(buffer, address, 4);
    return [new Float64Array(buffer, places[0], places[1]), new Uint8Array(buffer, places[2], places[3])];
  }

  return (task, numbers, numberCount, bytes, byteCount) => {
    if (exports === undefined) {
      exports = new WebAssembly.Instance(module).exports as unknown as Exports;
      exports.open_codec(crypto.getRandomValues(new BigUint64Array(1))[0]);
    }
    const [inNumbers, inBytes] = views(exports.reserve(numberCount, byteCount));
    inNumbers.set(numbers.subarray(0, numberCount));
    inBytes.set(bytes.subarray(0, byteCount));
    const [outNumbers, outBytes] = views(exports.run_codec(task));
    const bytesAt = 8 + outNumbers.byteLength;
    const output = new Uint8Array(bytesAt + outBytes.length);
    const head = new Float64Array(output.buffer, 0, 1 + outNumbers.length);
    head[0] = outNumbers.length;
    head.set(outNumbers, 1);
    output.set(outBytes, bytesAt);
    return output.buffer;
  };
}
