// `trackDenials`. Only a limiter with that option loads this folder.

import { wholeNumber } from '../common/input';
import { toUtf8 } from '../common/utf8';
import type { DeniedId } from '../public';
import type { Backend } from '../store/backend';
import type { StoreFailure } from '../store/failure';
import { testMode } from '../store/memory/sharing';
import type { StoreContext } from '../store/store';
import { LastHour } from './hour';
import { Reporter } from './reporter';
import { StoredDenials } from './stored';
import { MAX_IDS, ranked } from './summary';

const MAX_BYTES = 256;
const SHOWN_CHARACTERS = 64;

/** Most ids are their own label. A long or ill-formed id becomes its start, `…#` and the hash from its Redis key. */
function labelOf(id: string, hash: (text: string) => string): string {
  const fits = 3 * id.length <= MAX_BYTES || (id.length <= MAX_BYTES && toUtf8(id).length <= MAX_BYTES);
  return fits && id.isWellFormed() ? id : `${id.slice(0, SHOWN_CHARACTERS).toWellFormed()}…#${hash(id)}`;
}

export class DenialTracker {
  readonly #hash: (text: string) => string;
  /** This process's denials, which `top` uses with the memory store and while Redis does not answer. */
  readonly #local: LastHour;
  readonly #reporter: Reporter | undefined;
  readonly #keeper: Backend['keeper'];
  readonly #throws: boolean;

  constructor(context: StoreContext, { keeper }: Backend, hash: (text: string) => string) {
    const { clock = () => Date.now(), maxWaitMs, onStoreError } = context.policy;
    this.#hash = hash;
    this.#local = new LastHour(clock);
    const redis = keeper?.redis;
    this.#reporter =
      redis && new Reporter(context, new StoredDenials(redis.connection, redis.keys, maxWaitMs));
    this.#keeper = keeper;
    this.#throws = onStoreError === 'throw';
    testMode()?.resets.add(() => this.#local.clear());
  }

  add(id: string): void {
    const label = labelOf(id, this.#hash);
    this.#local.add(label);
    this.#reporter?.add(label);
  }

  async top(count: unknown = 10): Promise<DeniedId[]> {
    const most = wholeNumber('count', count, 1, MAX_IDS);
    const fleet = await this.#reporter?.list().catch((failure: StoreFailure) => {
      if (this.#throws) throw failure.error ?? failure;
    });
    return ranked(fleet ?? this.#local.list()).slice(0, most);
  }

  async close(): Promise<void> {
    const keeper = this.#keeper;
    if (keeper) {
      // Calls under way may still be denied, and their answers pass through several promises.
      await keeper.drain();
      await new Promise<void>((resolve) => keeper.redis.connection.timers.nextTurn(resolve));
    }
    await this.#reporter?.close();
    this.#local.clear();
  }
}
