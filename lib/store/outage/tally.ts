// Units by id over one span of time, with no limit of its own. It uses a memory table, which is smaller than a Map.

import { MAX_UNITS } from '../../common/input';
import { COUNT, RESET_MS, USAGES, WAIT_MS } from '../../model/numbers';
import type { Policy } from '../../model/policy';
import type { DecisionRequest } from '../../model/request';
import { ANY_GENERATION, OVERDRAW, PEEK, plainRequest, REFUND, RESET } from '../../model/request';
import type { Platform } from '../../platform/platform';
import { log } from '../../rules/log';
import { MemoryTable } from '../memory/table';

export interface Reading {
  readonly count: number;
  /** Until the oldest units go. */
  readonly resetMs: number;
  /** Until the cost fits the limit. */
  readonly waitMs: number;
}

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

  read(id: string, cost = 0, limit = MAX_UNITS): Reading {
    const answer = this.#table.answer(id, { ...this.#peek, cost, limits: [limit] });
    return { count: answer[USAGES + COUNT], resetMs: answer[USAGES + RESET_MS], waitMs: answer[WAIT_MS] };
  }

  /** Returns the time that the units got. */
  add(id: string, cost: number): number {
    this.#table.apply(id, {
      ...this.#peek,
      operation: OVERDRAW,
      cost,
      generation: ANY_GENERATION,
      hitTime: 0,
    });
    return this.#table.clock.last;
  }

  takeBack(id: string, cost: number, hitTime: number): void {
    this.#table.apply(id, { ...this.#peek, operation: REFUND, cost, generation: ANY_GENERATION, hitTime });
  }

  reset(id: string): void {
    this.#table.apply(id, { ...this.#peek, operation: RESET });
  }
}
