// The places that waiters hold in one table. `lua/general/place.lua` does the same in Redis.

import { ANSWER } from '../../engine/engine';
import {
  ALLOWED,
  BLOCKED,
  BLOCKED_MS,
  DENIED,
  GENERATION,
  NO_CHARGE,
  VERDICT,
  WAIT_MS,
} from '../../model/numbers';
import { BEHIND_PLACE_MS, PLACE_GRACE_MS, PLACE_RENEWAL_MS } from '../../model/place';
import { CHECK, type DecisionRequest, PEEK } from '../../model/request';

interface Place {
  readonly ticket: number;
  /** When its holder asks again. */
  readonly dueAt: number;
}

/** Gives the engine's numbers, with the answer at `ANSWER`. */
type Apply = (id: string, request: DecisionRequest, now: number) => Float64Array;

export class Places {
  readonly #places = new Map<string, Place>();
  readonly #apply: Apply;

  constructor(apply: Apply) {
    this.#apply = apply;
  }

  get isEmpty(): boolean {
    return this.#places.size === 0;
  }

  decide(id: string, request: DecisionRequest, now: number): Float64Array {
    const { ticket = Number.POSITIVE_INFINITY } = request;
    const place = this.#places.get(id);
    if (place && place.dueAt + PLACE_GRACE_MS > now && place.ticket < ticket && request.cost > 0)
      return this.#decideBehind(place, id, request, now);

    const numbers = this.#apply(id, request, now);
    if (request.ticket === undefined) return numbers;
    const waitMs = numbers[ANSWER + WAIT_MS];
    const keepsWaiting =
      numbers[ANSWER + GENERATION] === NO_CHARGE &&
      numbers[ANSWER + VERDICT] < BLOCKED &&
      Number.isFinite(waitMs);
    if (keepsWaiting) this.#places.set(id, { ticket, dueAt: now + Math.min(waitMs, PLACE_RENEWAL_MS) });
    else this.#places.delete(id);
    return numbers;
  }

  leave(id: string, ticket: number): void {
    if (this.#places.get(id)?.ticket === ticket) this.#places.delete(id);
  }

  #decideBehind({ dueAt }: Place, id: string, request: DecisionRequest, now: number): Float64Array {
    const numbers = this.#apply(
      id,
      request.operation === PEEK ? request : { ...request, operation: CHECK },
      now,
    );
    if (numbers[ANSWER + VERDICT] === ALLOWED) numbers[ANSWER + VERDICT] = DENIED;
    numbers[ANSWER + BLOCKED_MS] = Math.max(numbers[ANSWER + BLOCKED_MS], dueAt - now, BEHIND_PLACE_MS);
    return numbers;
  }
}
