// The JavaScript side of `src/protocol/`, which turns calls into commands and replies into answers.

import type { RunCodec } from '../addon';
import { fromUtf8, toUtf8 } from '../common/utf8';
import { REQUEST_SIZE, writeRequest } from '../model/numbers';
import type { Request } from '../model/request';
import { ticketOf } from '../model/request';
import { type Keys, utf16 } from './keys';

const [ENCODE, DECODE, RELEASE, SCRIPT, HASH, COLOCATE] = [0, 1, 2, 3, 4, 5];

/** The kinds of outcome in `src/protocol/reply.rs`. */
export const ANSWER = 0;
export const COMMAND_ERROR = 1;
export const OUT_OF_STEP = 3;

/** How a script learns the time. */
export const TIME_CLOCK = 0;
export const EXPIRY_CLOCK = 1;

/** The script numbers a command's calls in one byte. */
export const MAX_CALLS = 255;
const [SETTINGS_SIZE, ENVELOPE_SIZE] = [4, 4];
const KEY_BYTES = 64 * 1024;
const HASH_CHUNK = 1 << 16;
const NOTHING = new Uint8Array();

export interface Encodable {
  readonly keys: Keys;
  readonly id: string;
  readonly request: Request;
}

export interface Encoding {
  readonly clock: number;
  /** How many of the commands carry the script's source in place of its digest. */
  readonly withSource: number;
  readonly listsOnly: boolean;
  /** A guess at Redis's time. */
  readonly now: number;
  readonly oneKeyPerCommand: boolean;
}

export interface Output {
  readonly numbers: Float64Array;
  readonly bytes: Uint8Array;
}

/** The other scripts keep a place within the id's own key. */
const hasPlaceKey = (request: Request) =>
  ticketOf(request) !== undefined && request.policy.rule.script === 'decide';

const codecs = new WeakMap<object, Codec>();

export function codecOf(platform: { openCodec(): RunCodec }): Codec {
  if (!codecs.has(platform)) codecs.set(platform, new Codec(platform.openCodec()));
  return codecs.get(platform) as Codec;
}

export class Codec {
  readonly #run: RunCodec;
  readonly #numbers = new Float64Array(SETTINGS_SIZE + MAX_CALLS * (ENVELOPE_SIZE + REQUEST_SIZE));
  readonly #keys = new Uint8Array(KEY_BYTES);

  constructor(run: RunCodec) {
    this.#run = run;
  }

  /** The numbers are a handle for `decode` and `release`, then each call's command. The bytes are the commands. */
  encode(calls: readonly Encodable[], encoding: Encoding): Output {
    const numbers = this.#numbers;
    numbers[0] = encoding.clock;
    numbers[1] = encoding.withSource;
    numbers[2] = encoding.listsOnly ? 1 : 0;
    numbers[3] = encoding.oneKeyPerCommand ? 1 : 0;
    let [bytes, at, end, groupNumber] = [this.#keys, SETTINGS_SIZE, 0, 0];
    let last: Request | undefined;
    for (const { keys, id, request } of calls) {
      const token = request.once?.token ?? (hasPlaceKey(request) ? 'place' : undefined);
      const marker =
        token === undefined ? NOTHING : this.keyInSameSlot(keys.auxiliaryKey(token), keys.of(id));
      const needed = end + keys.sizeFor(id) + marker.length;
      if (needed > bytes.length) {
        const written = bytes;
        bytes = new Uint8Array(2 * needed);
        bytes.set(written);
      }
      const keyEnd = keys.write(bytes, end, id);
      if (marker !== NOTHING) bytes.set(marker, keyEnd);
      if (request.group !== undefined && request.group !== last?.group) groupNumber++;
      numbers[at] = keyEnd - end;
      numbers[at + 1] = marker.length;
      numbers[at + 2] = request.group === undefined ? 0 : groupNumber;
      numbers[at + 3] = request === last ? 0 : 1;
      at =
        request === last
          ? at + ENVELOPE_SIZE
          : writeRequest(numbers, at + ENVELOPE_SIZE, request, encoding.now);
      end = keyEnd + marker.length;
      last = request;
    }
    return read(this.#run(ENCODE, numbers, at, bytes, end));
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

  /** Uses an array of its own, since `encode` calls it while the shared one is half filled. */
  #ask(task: number, number: number, bytes: Uint8Array): Uint8Array {
    return read(this.#run(task, Float64Array.of(number), 1, bytes, bytes.length)).bytes;
  }
}

function read(buffer: ArrayBuffer): Output {
  const count = new Float64Array(buffer, 0, 1)[0];
  return { numbers: new Float64Array(buffer, 8, count), bytes: new Uint8Array(buffer, 8 + 8 * count) };
}
