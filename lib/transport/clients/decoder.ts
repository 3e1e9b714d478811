import type { RateLimiterError } from '../../common/errors';
import { type Codec, nextOutcome } from '../../protocol/codec';
import type { CallReceiver, Receiver } from '../transport';

/** Turns the outcomes of commands into those of their calls. */
export class Decoder implements Receiver {
  readonly #codec: Codec;
  /** The codec's handle, then the index of each call's command. */
  readonly #layout: Float64Array;
  readonly #receiver: CallReceiver;
  #unanswered: number;

  constructor(codec: Codec, layout: Float64Array, receiver: CallReceiver) {
    this.#codec = codec;
    this.#layout = layout;
    this.#receiver = receiver;
    this.#unanswered = layout.length - 1;
  }

  replied(indexes: Uint32Array, replies: Uint8Array, server: string): void {
    const output = this.#codec.decode(this.#layout[0], indexes, replies);
    let count = 0;
    for (let at = 0; at < output.numbers.length; at = nextOutcome(output.numbers, at)) count++;
    this.#land(count);
    this.#receiver.answered(output, count, server);
  }

  failed(indexes: Uint32Array, error: RateLimiterError, mayHaveRun: boolean): void {
    const [commands, commandOf] = [new Set(indexes), this.#layout.subarray(1)];
    const numbers = Uint32Array.from(commandOf.keys()).filter((number) => commands.has(commandOf[number]));
    this.#land(numbers.length);
    this.#receiver.failed(numbers, error, mayHaveRun);
  }

  #land(callCount: number): void {
    this.#unanswered -= callCount;
    if (this.#unanswered === 0) this.#codec.release(this.#layout[0]);
  }
}
