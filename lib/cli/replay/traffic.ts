import { Ids } from './ids';
import { MAX_LINES } from './size';

/** Each id's requests as indexes into the traffic, by time, and in the input's order where times are equal. */
export type ByIdAndTime = (id: number) => Uint32Array;

/** All requests, in columns. The system provides only the pages that are used. */
export class Traffic {
  length = 0;
  first = Number.POSITIVE_INFINITY;
  last = Number.NEGATIVE_INFINITY;
  readonly ids = new Ids();
  readonly times = new Float64Array(MAX_LINES);
  readonly #idOf = new Uint32Array(MAX_LINES);
  readonly #costs: Float64Array | undefined;

  constructor(hasCosts: boolean) {
    this.#costs = hasCosts ? new Float64Array(MAX_LINES) : undefined;
  }

  add(time: number, id: string, cost: number): void {
    this.times[this.length] = time;
    this.#idOf[this.length] = this.ids.numberOf(id);
    if (this.#costs) this.#costs[this.length] = cost;
    if (time < this.first) this.first = time;
    if (time > this.last) this.last = time;
    this.length++;
  }

  costOf(request: number): number {
    return this.#costs ? this.#costs[request] : 1;
  }

  /** A counting sort by id, then a stable sort of the ids that need one. */
  sort(): ByIdAndTime {
    const { times, length, ids } = this;
    const starts = new Uint32Array(ids.count + 1);
    for (let request = 0; request < length; request++) starts[this.#idOf[request]]++;
    for (let id = 1; id <= ids.count; id++) starts[id] += starts[id - 1];
    const order = new Uint32Array(length);
    for (let request = length - 1; request >= 0; request--) order[--starts[this.#idOf[request]]] = request;

    const requestsOf = (id: number) => order.subarray(starts[id], starts[id + 1]);
    for (let id = 0; id < ids.count; id++) {
      let at = starts[id] + 1;
      while (at < starts[id + 1] && times[order[at - 1]] <= times[order[at]]) at++;
      if (at < starts[id + 1]) requestsOf(id).sort((a, b) => times[a] - times[b]);
    }
    return requestsOf;
  }
}
