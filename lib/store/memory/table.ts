// Counts in this process: the Rust engine with a clock, and the sweep that frees idle ids.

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
import type { Boundaries } from '../../model/calendar';
import { answerLength, boundariesOf, writeRequest } from '../../model/numbers';
import type { Override } from '../../model/override';
import type { Policy } from '../../model/policy';
import type { Claim, DecisionRequest, Leaving, Request, StoreChange } from '../../model/request';
import type { Platform } from '../../platform/platform';
import { Clock } from './clock';
import { Markers } from './markers';
import { Places } from './places';

/** How many ids one sweep checks: a millisecond or two of work. */
const SWEEP_BUDGET = 5000;
const SWEEP_PAUSE_MS = 1000;

export class MemoryTable {
  readonly clock: Clock;
  /** They are kept here, so that limiters which share the counts share them too. */
  readonly overrides = new Map<string, Override>();
  readonly #platform: Platform;
  readonly #policy: Policy;
  /** Opened at first use: workerd allows no random numbers while a module loads. */
  #engine: Engine | undefined;
  #name: string | undefined;
  /** The request that the engine's array holds already, and the period in which that was written. */
  #written: Request | undefined;
  #writtenPeriod: Boundaries | undefined;
  readonly #markers = new Markers();
  /** Undefined while no waiter holds one. */
  #places: Places | undefined;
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
  apply(id: string, request: Request, now = this.clock.now()): Float64Array {
    const engine = this.#engine ?? this.open();
    engine.writeId(id);
    const { numbers } = engine;
    const period = boundariesOf(request, now);
    if (request !== this.#written || period !== this.#writtenPeriod) {
      writeRequest(numbers, REQUEST, request, now);
      this.#written = request;
      this.#writtenPeriod = period;
    }
    numbers[COMMAND] = APPLY;
    numbers[NOW] = now;
    engine.run();
    if (!this.#sweepDue) this.#sweepIn(SWEEP_PAUSE_MS);
    if (this.#warnsOfEviction && engine.numbers[EVICTED] > 0) this.#warnOfEviction();
    return engine.numbers;
  }

  /** As `apply`, but it heeds the places of waiters. */
  decideInTurn(id: string, request: DecisionRequest): Float64Array {
    if (this.#places === undefined && request.ticket === undefined) return this.apply(id, request);
    this.#places ??= new Places(this.apply.bind(this));
    const numbers = this.#places.decide(id, request, this.clock.now());
    if (this.#places.isEmpty) this.#places = undefined;
    return numbers;
  }

  leavePlace(id: string, { ticket }: Leaving): void {
    this.#places?.leave(id, ticket);
  }

  /** A copy of a decision's answer, which starts at 0. */
  answer(id: string, request: DecisionRequest): Float64Array {
    return this.apply(id, request).slice(ANSWER, ANSWER + answerLength(request));
  }

  change(id: string, request: StoreChange | Claim): number {
    const { once, hitTime = 0 } = request;
    const refusal =
      once?.kind === 'receipt' ? this.#markers.leave(id, once, hitTime, this.clock.now()) : undefined;
    return refusal ?? this.apply(id, request)[ANSWER];
  }

  clear(): void {
    this.#markers.clear();
    this.overrides.clear();
    this.#places = undefined;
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
    return this.keys === 0 && this.#markers.isEmpty;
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
    this.#markers.sweep(numbers[NOW]);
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
