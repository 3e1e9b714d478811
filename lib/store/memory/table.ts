// Counts in this process: the Rust engine with a clock, and the sweep that frees idle ids.

import { detached } from '../../common/recent';
import { randomUuid } from '../../common/uuid';
import { warn } from '../../common/warnings';
import { HAS_WEAK_REFS, weakly } from '../../common/weak';
import {
  ANSWER,
  APPLY,
  CLEAR,
  COMMAND,
  type Engine,
  EVICTED,
  KEYS,
  NOW,
  REQUEST,
  SIZE,
  SWEEP,
} from '../../engine/engine';
import { usageAt, writeRequest } from '../../model/numbers';
import type { Policy } from '../../model/policy';
import type { Control, Correction, DecisionRequest } from '../../model/request';
import { type Request, SETTLED_BEFORE, TOO_OLD } from '../../model/request';
import type { Platform } from '../../platform/platform';
import { Clock } from './clock';

/** How many ids one sweep checks: a millisecond or two of work. */
const SWEEP_BUDGET = 5000;
const SWEEP_PAUSE_MS = 1000;

export class MemoryTable {
  readonly clock: Clock;
  readonly #platform: Platform;
  readonly #policy: Policy;
  /** Opened at first use: workerd allows no random numbers while a module loads. */
  #engine: Engine | undefined;
  #name: string | undefined;
  /** The request that the engine's array holds already. */
  #written: Request | undefined;
  /** The receipts that were settled, by token, and when each expires. */
  readonly #settledReceipts = new Map<string, number>();
  #sweepDue = false;
  #warnsOfEviction: boolean;

  constructor(platform: Platform, policy: Policy, { warnsOfEviction = true } = {}) {
    this.#warnsOfEviction = warnsOfEviction;
    this.#platform = platform;
    this.#policy = policy;
    this.clock = new Clock(policy.clock);
  }

  /** A name that no other table has, in any process. */
  get name(): string {
    this.#name ??= randomUuid();
    return this.#name;
  }

  get keys(): number {
    return this.#engine?.numbers[KEYS] ?? 0;
  }

  open(): Engine {
    this.#engine ??= this.#platform.openEngine(this.#policy);
    return this.#engine;
  }

  /** The answer is at `ANSWER`, until the next call. */
  apply(id: string, request: Request): Float64Array {
    const now = this.clock.now();
    const engine = this.#engine ?? this.open();
    engine.writeId(id);
    const { numbers } = engine;
    if (request !== this.#written) {
      writeRequest(numbers, REQUEST, request);
      this.#written = request;
    }
    numbers[COMMAND] = APPLY;
    numbers[NOW] = now;
    engine.run();
    if (!this.#sweepDue) this.#sweepIn(SWEEP_PAUSE_MS);
    if (this.#warnsOfEviction && engine.numbers[EVICTED] > 0) this.#warnOfEviction();
    return engine.numbers;
  }

  /** A copy of a decision's answer, which starts at 0. */
  answer(id: string, request: DecisionRequest): Float64Array {
    return this.apply(id, request).slice(ANSWER, ANSWER + usageAt(request.limits.length));
  }

  change(id: string, request: Correction | Control): number {
    const { once, hitTime = 0 } = request;
    if (once?.kind === 'receipt') {
      if (hitTime + once.ms <= this.clock.now()) return TOO_OLD;
      if (this.#settledReceipts.has(once.token)) return SETTLED_BEFORE;
      this.#settledReceipts.set(detached(once.token), hitTime + once.ms);
    }
    return this.apply(id, request)[ANSWER];
  }

  clear(): void {
    this.#settledReceipts.clear();
    this.#command(CLEAR);
  }

  gauges() {
    this.#sweep(() => this.clock.now());
    return { keys: this.keys, evicted: this.#engine?.numbers[EVICTED] ?? 0 };
  }

  #command(command: number): void {
    if (this.#engine === undefined) return;
    this.#engine.numbers[COMMAND] = command;
    this.#engine.run();
  }

  #warnOfEviction(): void {
    this.#warnsOfEviction = false;
    warn(
      'EVICTION',
      `the memory store is full at maxKeys ${this.#policy.maxKeys}, and forgets the ids seen least recently. Raise maxKeys to keep their counts.`,
    );
  }

  get #isEmpty(): boolean {
    return this.keys + this.#settledReceipts.size === 0;
  }

  /** Frees some idle ids, and returns how many. This is for quiet times, since each new id frees others too. */
  #sweep(readClock: () => number): number {
    if (this.#isEmpty) return 0;
    const [{ numbers }, before] = [this.open(), this.keys];
    try {
      numbers[NOW] = readClock();
    } catch {
      // The next call reports a broken clock.
      return 0;
    }
    // Receipts are settled in nearly the order in which they expire, so stopping early keeps few too long.
    for (const [token, deadline] of this.#settledReceipts) {
      if (deadline > numbers[NOW]) break;
      this.#settledReceipts.delete(token);
    }
    numbers[SIZE] = SWEEP_BUDGET;
    this.#command(SWEEP);
    return before - this.keys;
  }

  #sweepIn(ms: number): void {
    this.#sweepDue = true;
    if (HAS_WEAK_REFS) this.#platform.timers.unrefTimeout(ms, weakly(this.#sweepWhenDue));
  }

  readonly #sweepWhenDue = (): void => {
    this.#sweepDue = false;
    const foundMany = this.#sweep(() => this.clock.inBackground()) > SWEEP_BUDGET / 4;
    if (!this.#isEmpty) this.#sweepIn(foundMany ? 1 : SWEEP_PAUSE_MS);
  };
}
