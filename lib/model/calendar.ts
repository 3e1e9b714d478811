// What the stores know of a quota's periods. `lib/rules/quota/` works them out.

/** A period's start and end, and the ends of the two after it, in epoch milliseconds. */
export type Boundaries = readonly [start: number, end: number, nextEnd: number, thirdEnd: number];

export interface Calendar {
  readonly timeZone: string;
  /** In epoch milliseconds. */
  readonly anchor: number | undefined;
  around(time: number): Boundaries;
}

/** One id's use of one period. `src/rules/quota/period.rs` explains the fields. */
export interface PeriodUsage {
  readonly count: number;
  readonly paid: number;
  readonly limit: number;
  readonly end: number;
  readonly start: number;
  readonly nextEnd: number;
  readonly alerted: number;
}

/** What a store holds for a quota's id after a call. Times are by the store's clock. */
export interface Standing {
  readonly now: number;
  readonly credits: number;
  /** Whether the current period is on record. If not, its bounds are those of the call's calendar. */
  readonly isOpen: boolean;
  readonly current: PeriodUsage;
  /** The last period on record that has ended. Others may have passed since. */
  readonly previous: PeriodUsage | undefined;
}

/** Whether no period lies between the two. A reset may have cut them apart, and moved the later one's start. */
export const isJustBefore = (previous: PeriodUsage, start: number, longestMs: number): boolean =>
  previous.end >= start || (previous.nextEnd === 0 && start < previous.end + longestMs);
