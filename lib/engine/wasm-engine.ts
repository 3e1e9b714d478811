import { Engine, type EngineSettings, SHARED_LENGTH } from './engine';
import { wasmModule } from './wasm-module';

interface Exports {
  readonly memory: WebAssembly.Memory;
  open(rule: number, longestMs: number, maxKeys: number, length: number, low: bigint, high: bigint): number;
  run(): void;
}

export class WasmEngine extends Engine {
  readonly #exports: Exports;
  readonly #address: number;

  constructor({ rule, longestMs, maxKeys }: EngineSettings) {
    super();
    const [low, high] = crypto.getRandomValues(new BigUint64Array(2));
    this.#exports = new WebAssembly.Instance(wasmModule()).exports as unknown as Exports;
    this.#address = this.#exports.open(rule.number, longestMs, maxKeys, SHARED_LENGTH, low, high);
    this.share(this.#exports.memory.buffer, this.#address);
  }

  run(): void {
    this.#exports.run();
    // Growing the memory detaches every view of it.
    if (this.numbers.length === 0) this.share(this.#exports.memory.buffer, this.#address);
  }
}
