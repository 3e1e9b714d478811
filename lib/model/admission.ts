/** Units that a budget admitted for one id in an outage, to be logged in Redis as one hit. */
export interface LateHit {
  readonly token: string;
  units: number;
  /** When the last of them was admitted, by the fallback's clock. */
  at: number;
  /** Set once Redis or a receipt may have it as it is. It then takes no more units. */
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
