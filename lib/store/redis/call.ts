import type { Request } from '../../model/request';
import type { Keys } from '../../protocol/keys';
import type { StoreFailure } from '../store';

export interface Caller {
  answered(call: Call, answer: Float64Array, at: number): void;
  failed(call: Call, failure: StoreFailure): void;
  /** Redis answers, but its calls wait long. */
  overloaded(): void;
}

/** One request on its way to Redis. */
export interface Call {
  readonly caller: Caller;
  readonly keys: Keys;
  readonly id: string;
  /** A group whose keys prove to lie on several servers becomes checks, before it is sent. */
  request: Request;
  readonly resolve: (result: never) => void;
  readonly reject: (failure: StoreFailure) => void;
  isSettled: boolean;
}

/** Calls that were made at about one time. Retries may split them among several flights. */
export interface Batch {
  readonly calls: readonly Call[];
  /** By the timers' clock. No call is sent after it. */
  readonly deadline: number;
  answer(call: Call, answer: Float64Array, at: number): void;
  fail(call: Call, failure: StoreFailure): void;
}
