import type { Addon } from '../addon';
import { Engine, SHARED_LENGTH } from './engine';

export class NativeEngine extends Engine {
  readonly run: () => void;
  /** Rust frees the store when this is collected. */
  readonly owner: unknown;

  constructor(addon: Addon, longestMs: number, maxKeys: number) {
    super();
    this.share(new ArrayBuffer(8 * SHARED_LENGTH), 0);
    [this.run, this.owner] = addon.openMemory(longestMs, maxKeys, this.numbers);
  }
}
