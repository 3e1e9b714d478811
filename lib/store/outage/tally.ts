// Units by id over one span of time, with no limit of its own. It uses a memory table, which is smaller than a Map.

import { MAX_UNITS } from '../../common/input';
import { COUNT, RESET_MS, USAGES, WAIT_MS } from '../../model/numbers';
import type { Policy } from '../../model/policy';
import type { Correction, DecisionRequest } from '../../model/request';
import { ANY_GENERATION, PEEK, plainRequest, RESET } from '../../model/request';
import type { Platform } from '../../platform/platform';
import { log } from '../../rules/log';
import { MemoryTable } from '../memory/table';

export class Tally {
  readonly #table: MemoryTable;
  readonly #peek: DecisionRequest;

  constructor(platform: Platform, policy: Policy, ms: number) {
    const windows = [{ name: '', limit: MAX_UNITS, ms, seconds: ms / 1000 }];
    const own = { ...policy, rule: log, terms: log.terms([MAX_UNITS], ms, {}), windows, longestMs: ms };
    this.#table = new MemoryTable(platform, own, { warnsOfEviction: false });
    this.#peek = plainRequest(own, PEEK);
  }

  get isEmpty(): boolean {
    return this.#table.keys === 0;
  }

  /** `resetMs` runs until the oldest units go, and `waitMs` until the cost fits the limit. */
  read(id: string, cost = 0, limit = MAX_UNITS) {
    const answer = this.#table.answer(id, { ...this.#peek, cost, limits: [limit] });
    return { count: answer[USAGES + COUNT], resetMs: answer[USAGES + RESET_MS], waitMs: answer[WAIT_MS] };
  }

  /** Adds units, or with a refund takes them off those of `hitTime`. Returns the time that new units got. */
  change(id: string, operation: Correction['operation'], cost: number, hitTime = 0): number {
    this.#table.apply(id, { ...this.#peek, operation, cost, generation: ANY_GENERATION, hitTime });
    return this.#table.clock.last;
  }

  reset(id: string): void {
    this.#table.apply(id, { ...this.#peek, operation: RESET });
  }
}
