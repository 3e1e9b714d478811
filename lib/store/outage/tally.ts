// Units by id over one span of time, with no limit of its own. It is a memory table, for its small size.

import { MAX_UNITS } from '../../common/input';
import { ANSWER } from '../../engine/engine';
import { ALLOWED, ANSWER_WINDOWS } from '../../model/decision';
import type { Policy } from '../../model/policy';
import {
  ANY_GENERATION,
  OVERDRAW,
  PEEK,
  plainRequest,
  REFUND,
  RESET,
  type Request,
} from '../../model/request';
import type { Platform } from '../../platform/platform';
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
  readonly #reset: Request;

  constructor(platform: Platform, policy: Policy, ms: number) {
    const windows = [{ name: '', limit: MAX_UNITS, ms, seconds: ms / 1000 }];
    const own = { ...policy, windows, longestMs: ms, sliceMs: 1, blockMs: 0 };
    this.#table = new MemoryTable(platform, own, { warnsOfEviction: false });
    this.#reset = plainRequest(own, RESET);
  }

  get isEmpty(): boolean {
    return this.#table.keys === 0;
  }

  read(id: string, cost = 0, limit = MAX_UNITS): Reading {
    const numbers = this.#table.apply(id, { ...this.#reset, operation: PEEK, cost, limits: [limit] });
    return {
      count: numbers[ANSWER + ANSWER_WINDOWS],
      resetMs: numbers[ANSWER + ANSWER_WINDOWS + 1],
      waitMs: numbers[ANSWER] === ALLOWED ? 0 : numbers[ANSWER + 1],
    };
  }

  /** Returns the time that the units got. */
  add(id: string, cost: number): number {
    this.#table.apply(id, { ...this.#reset, operation: OVERDRAW, cost });
    return this.#table.clock.last;
  }

  takeBack(id: string, cost: number, hitTime: number): void {
    this.#table.apply(id, { ...this.#reset, operation: REFUND, cost, generation: ANY_GENERATION, hitTime });
  }

  reset(id: string): void {
    this.#table.apply(id, this.#reset);
  }
}
