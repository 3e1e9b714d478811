// The fleet's denials in Redis: a hash for each slice of Redis's time. docs/internals/storage.md has the format.

import { RateLimiterError } from '../common/errors';
import { fromUtf8 } from '../common/utf8';
import type { Keys } from '../protocol/keys';
import { textOf } from '../protocol/resp';
import type { DeniedId } from '../public';
import { StoreFailure } from '../store/failure';
import type { Connection } from '../store/redis/connection';
import { SLICES, sliceAt } from './hour';
import type { Summary } from './summary';

export class StoredDenials {
  readonly #connection: Connection;
  readonly #keys: Keys;
  readonly #maxWaitMs: number;
  /** A guess at Redis's current slice, since keys are named before the script reads the time. Replies correct it. */
  #slice = sliceAt(Date.now());

  constructor(connection: Connection, keys: Keys, maxWaitMs: number) {
    this.#connection = connection;
    this.#keys = keys;
    this.#maxWaitMs = maxWaitMs;
  }

  async add(summary: Summary): Promise<void> {
    const words = [...summary.entries].flatMap(([id, { weight, denials }]) => [
      id,
      `${weight}`,
      `${denials}`,
    ]);
    // A wrong guess writes nothing, so retry. Two in a row mean that two servers' clocks briefly disagree.
    for (let tries = 0; tries < 2; tries++) {
      const slice = this.#slice;
      await this.#run(slice, ['add', `${slice}`, ...words]);
      if (this.#slice === slice) return;
    }
    throw new StoreFailure(
      new RateLimiterError('STORE_UNAVAILABLE', "Redis's clocks disagree"),
      false,
      false,
    );
  }

  /** Lists an id once for each slice in which it was denied. */
  async list(): Promise<DeniedId[]> {
    const readHourTo = (slice: number) =>
      Promise.all(Array.from({ length: SLICES }, (_, age) => this.#run(slice - age, ['read'])));
    const guess = this.#slice;
    const slices = await readHourTo(guess);
    return (this.#slice === guess ? slices : await readHourTo(this.#slice)).flat();
  }

  async #run(slice: number, args: readonly string[]): Promise<DeniedId[]> {
    const key = this.#keys.auxiliaryKey(`denials:${slice}`);
    const { reply, server } = await this.#connection.runScript('denials', [key], args, {
      maxWaitMs: this.#maxWaitMs,
    });
    const [current, refusal, fields] = reply as [number, Uint8Array, Uint8Array[]];
    this.#slice = current;
    if (refusal.length > 0) {
      const error = new RateLimiterError('STORE_REFUSED', `Redis at ${server}: ${textOf(refusal)}`);
      throw new StoreFailure(error, false, false);
    }
    const found: DeniedId[] = [];
    for (let at = 0; at < fields.length; at += 2) {
      const denials = /^\d+ (\d+)$/.exec(textOf(fields[at + 1]))?.[1];
      if (denials) found.push({ id: fromUtf8(fields[at]), denials: Number(denials) });
    }
    return found;
  }
}
