// Calls as the numbers and bytes that `src/protocol/command.rs` makes commands of.

import { REQUEST_SIZE, writeRequest } from '../model/numbers';
import { type Request, ticketOf } from '../model/request';
import type { Keys } from './keys';

/** The script numbers a command's calls in one byte. */
export const MAX_CALLS = 255;
const [SETTINGS_SIZE, ENVELOPE_SIZE] = [4, 4];
const KEY_BYTES = 64 * 1024;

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

/** It is valid until the next `write`. */
export interface Input {
  readonly callCount: number;
  readonly numbers: Float64Array;
  readonly numberCount: number;
  readonly bytes: Uint8Array;
  readonly byteCount: number;
}

/** The other scripts keep a place within the id's own key. */
const hasPlaceKey = (request: Request) =>
  ticketOf(request) !== undefined && request.policy.rule.script === 'decide';

export class CallWriter {
  readonly #numbers = new Float64Array(SETTINGS_SIZE + MAX_CALLS * (ENVELOPE_SIZE + REQUEST_SIZE));
  readonly #keys = new Uint8Array(KEY_BYTES);

  constructor(private readonly keyInSameSlot: (stem: Uint8Array, key: Uint8Array) => Uint8Array) {}

  write(calls: readonly Encodable[], encoding: Encoding): Input {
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
        token === undefined ? undefined : this.keyInSameSlot(keys.auxiliaryKey(token), keys.of(id));
      const markerLength = marker?.length ?? 0;
      const needed = end + keys.sizeFor(id) + markerLength;
      if (needed > bytes.length) {
        const written = bytes;
        bytes = new Uint8Array(2 * needed);
        bytes.set(written);
      }
      const keyEnd = keys.write(bytes, end, id);
      if (marker) bytes.set(marker, keyEnd);
      if (request.group !== undefined && request.group !== last?.group) groupNumber++;
      numbers[at] = keyEnd - end;
      numbers[at + 1] = markerLength;
      numbers[at + 2] = request.group === undefined ? 0 : groupNumber;
      numbers[at + 3] = request === last ? 0 : 1;
      at =
        request === last
          ? at + ENVELOPE_SIZE
          : writeRequest(numbers, at + ENVELOPE_SIZE, request, encoding.now);
      end = keyEnd + markerLength;
      last = request;
    }
    return { callCount: calls.length, numbers, numberCount: at, bytes, byteCount: end };
  }
}
