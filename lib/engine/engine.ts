// The Rust memory store, native or wasm, and the array that drives it. `src/memory/mod.rs` mirrors it.

export const COMMAND = 0;
export const NOW = 1;
export const SIZE = 2;
export const KEYS = 3;
export const EVICTED = 4;
export const REQUEST = 5;
export const ANSWER = 37;
const ID = 67;
export const SHARED_LENGTH = 194;

export const APPLY = 0;
const FOLD_ID = 1;
export const SWEEP = 2;
export const CLEAR = 3;

const DIGEST_CODE_UNITS = 8;

export interface EngineSettings {
  readonly rule: { readonly number: number };
  readonly longestMs: number;
  readonly maxKeys: number;
}

export abstract class Engine {
  numbers!: Float64Array;
  #id!: Uint16Array;

  /** Carries out the command in `numbers`. */
  abstract run(): void;

  protected share(buffer: ArrayBufferLike, byteOffset: number): void {
    this.numbers = new Float64Array(buffer, byteOffset, SHARED_LENGTH);
    this.#id = new Uint16Array(buffer, byteOffset + 8 * ID, 4 * (SHARED_LENGTH - ID));
  }

  /** Ids go as UTF-16 code units, which needs no encoding and keeps lone surrogates apart. */
  writeId(id: string): void {
    const room = this.#id;
    let length = 0;
    for (let index = 0; index < id.length; index++) {
      if (length === room.length) {
        this.numbers[COMMAND] = FOLD_ID;
        this.numbers[SIZE] = length;
        this.run();
        length = DIGEST_CODE_UNITS;
      }
      room[length++] = id.charCodeAt(index);
    }
    this.numbers[SIZE] = length;
  }
}
