/** Units that a budget admitted for one id in an outage, to be logged in Redis as one hit. */
export interface LateHit {
  readonly token: string;
  units: number;
  /** When the last of them was admitted, by the fallback's clock. */
  at: number;
  /** For a quota, when the period that they count in ends, by the same clock. */
  readonly periodEnd?: number | undefined;
  /** Once Redis or a receipt may know the hit's units, no more can be added. */
  isFixed: boolean;
}

/** What a budget admitted in an outage. */
export interface Admission {
  /** By the fallback's clock. */
  readonly at: number;
  readonly hit: LateHit;
  /** False if a receipt brought it from another process. */
  readonly isLocal: boolean;
}
