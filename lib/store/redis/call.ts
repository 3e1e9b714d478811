import type { Standing } from '../../model/calendar';
import type { Request } from '../../model/request';
import type { Keys } from '../../protocol/keys';
import type { StoreFailure } from '../failure';

export interface Caller {
  /** The array is used again once this returns. */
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
  /** If a group's keys turn out to lie on several servers, its requests become checks before they are sent. */
  request: Request;
  readonly resolve: (result: never) => void;
  readonly reject: (failure: StoreFailure) => void;
  isSettled: boolean;
  /** What the answer showed, if a quota's alerts depend on it. */
  standing?: Standing | undefined;
}
