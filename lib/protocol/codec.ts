// The JavaScript side of `src/protocol/`, which turns calls into commands and replies into answers.

import type { RunCodec } from '../addon';
import { fromUtf8, toUtf8 } from '../common/utf8';
import { CallWriter, type Input, MAX_CALLS } from './calls';
import { utf16 } from './keys';

const [ENCODE, DECODE, RELEASE, SCRIPT, HASH, COLOCATE] = [0, 1, 2, 3, 4, 5];

/** The kinds of outcome in `src/protocol/reply.rs`. */
export const ANSWER = 0;
export const COMMAND_ERROR = 1;
export const OUT_OF_STEP = 3;

/** Where the outcome after the one at `at` starts. Each is a call's number, its kind, a length and that many numbers. */
export const nextOutcome = (numbers: Float64Array, at: number) => at + 3 + numbers[at + 2];

/** How a script learns the time. */
export const TIME_CLOCK = 0;
export const EXPIRY_CLOCK = 1;

const HASH_CHUNK = 1 << 16;
const NOTHING = new Uint8Array();

export interface Output {
  readonly numbers: Float64Array;
  readonly bytes: Uint8Array;
}

const codecs = new WeakMap<object, Codec>();

export function codecOf(platform: { openCodec(): RunCodec }): Codec {
  if (!codecs.has(platform)) codecs.set(platform, new Codec(platform.openCodec()));
  return codecs.get(platform) as Codec;
}

export class Codec {
  readonly #run: RunCodec;
  readonly writer = new CallWriter((stem, key) => this.keyInSameSlot(stem, key));
  readonly #numbers = new Float64Array(1 + MAX_CALLS);

  constructor(run: RunCodec) {
    this.#run = run;
  }

  /** The numbers are a handle for `decode` and `release`, then each call's command. The bytes are the commands. */
  encode({ numbers, numberCount, bytes, byteCount }: Input): Output {
    return read(this.#run(ENCODE, numbers, numberCount, bytes, byteCount));
  }

  /** The outcomes of the calls of the commands at `indexes`. */
  decode(handle: number, indexes: Uint32Array, replies: Uint8Array): Output {
    this.#numbers[0] = handle;
    this.#numbers.set(indexes, 1);
    return read(this.#run(DECODE, this.#numbers, 1 + indexes.length, replies, replies.length));
  }

  release(handle: number): void {
    this.#numbers[0] = handle;
    this.#run(RELEASE, this.#numbers, 1, NOTHING, 0);
  }

  /** One of the scripts that `build.rs` lists, by its file's name. */
  script(name: string, clock: number): { sha: string; source: string } {
    const text = fromUtf8(this.#ask(SCRIPT, clock, toUtf8(name)));
    return { sha: text.slice(0, 40), source: text.slice(40) };
  }

  /** The base64url SHA-256 of the text's UTF-16LE. */
  readonly hash = (text: string): string => {
    for (let at = 0; at < text.length; at += HASH_CHUNK)
      this.#ask(HASH, 0, utf16(text.slice(at, at + HASH_CHUNK)));
    const base64 = btoa(String.fromCharCode(...this.#ask(HASH, 0, NOTHING)));
    return base64.replaceAll('+', '-').replaceAll('/', '_').slice(0, -1);
  };

  /** A key that starts with `stem`, in the cluster slot of `key`. */
  keyInSameSlot(stem: Uint8Array, key: Uint8Array): Uint8Array {
    const both = new Uint8Array(stem.length + key.length);
    both.set(stem);
    both.set(key, stem.length);
    return this.#ask(COLOCATE, stem.length, both);
  }

  #ask(task: number, number: number, bytes: Uint8Array): Uint8Array {
    return read(this.#run(task, Float64Array.of(number), 1, bytes, bytes.length)).bytes;
  }
}

function read(buffer: ArrayBuffer): Output {
  const count = new Float64Array(buffer, 0, 1)[0];
  return { numbers: new Float64Array(buffer, 8, count), bytes: new Uint8Array(buffer, 8 + 8 * count) };
}
