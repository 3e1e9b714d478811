// Learns what a call takes of one meter. No header says so, and our weight is only a guess from the body.

import { levelAt, type Meter, type Rates, unitsOf } from './meter';
import { type Amount, NOTHING } from './notes';

/** The usage is averaged over 1 call, then 2, and so on up to this many. */
const LONGEST_SAMPLE = 16;
const [LEAST_RATE, RECOVERY] = [0.01, 1.25];

export class Prices implements Rates {
  /** What the meter lost for each of our units in the last sample, other apps' calls included. */
  #observed = 0;
  /** The highest that our own calls allow for. */
  #most = Number.POSITIVE_INFINITY;
  /** How much of what was observed a refusal has shown to be our own doing. */
  #proven = 1;
  #last: Meter | undefined;
  #served = NOTHING;
  #sample = { size: 1, calls: 0, units: 0, lost: 0 };

  get own(): number {
    return Math.min(this.#most, Math.max(1, Math.min(this.#proven, this.#observed)));
  }

  get inFlight(): number {
    return Math.max(this.own, this.#observed);
  }

  /** A call cannot have taken more than the meter lacked after it. */
  noteOwnCall(meter: Meter, call: Amount): void {
    const lacking = (meter.limit - meter.remaining) / unitsOf(meter, call);
    this.#most = Math.max(meter.isSized ? LEAST_RATE : 1, Math.min(this.#most * RECOVERY, lacking));
  }

  /** If the call should have fit at our price and not at the observed one, that is the true one. */
  noteRefusal(meter: Meter, call: Amount): void {
    const left = meter.remaining / unitsOf(meter, call);
    // The first sample has all that others had used before we began.
    if (this.#sample.size > 2 && left >= this.own && left < this.#observed) this.#proven = this.#observed;
  }

  /** `served` is the fleet's total when the meter stood so. */
  noteFleet(meter: Meter, served: Amount): void {
    const [last, before, sample] = [this.#last, this.#served, this.#sample];
    if (last?.readAt === meter.readAt && last.remaining === meter.remaining) return;
    [this.#last, this.#served] = [meter, served];
    const wasReset = last && !last.isBucket && meter.readAt >= last.resetAt;
    if (wasReset || served.calls < before.calls) return;
    sample.calls += served.calls - before.calls;
    sample.units += unitsOf(meter, served) - unitsOf(meter, before);
    sample.lost += (last ? levelAt(last, meter.readAt) : meter.limit) - meter.remaining;
    if (sample.calls < sample.size) return;
    this.#observed = sample.lost / sample.units;
    this.#sample = { size: Math.min(2 * sample.size, LONGEST_SAMPLE), calls: 0, units: 0, lost: 0 };
  }
}
