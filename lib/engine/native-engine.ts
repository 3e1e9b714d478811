import type { Addon } from '../addon';
import { Engine, type EngineSettings, SHARED_LENGTH } from './engine';

export class NativeEngine extends Engine {
  readonly run: () => void;
  /** Rust frees the store when this is collected. */
  readonly owner: unknown;

  constructor(addon: Addon, { rule, longestMs, maxKeys }: EngineSettings) {
    super();
    this.share(new ArrayBuffer(8 * SHARED_LENGTH), 0);
    [this.run, this.owner] = addon.openMemory(rule.number, longestMs, maxKeys, this.numbers);
  }
}
