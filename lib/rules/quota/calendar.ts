// The boundaries of a quota's periods, in a time zone and from an anchor.

import { detached } from '../../common/recent';
import type { Boundaries, Calendar } from '../../model/calendar';
import { readAnchor, withoutDate } from './anchor';
import { DAY_MS, Zone } from './zone';

/** The most that each period lasts, clock changes aside. That length stands for the period in keys and policies. */
export const PERIODS = { day: DAY_MS, week: 7 * DAY_MS, month: 31 * DAY_MS, year: 366 * DAY_MS };
export type PeriodName = keyof typeof PERIODS;

/** Midnight on a 1 January that is a Monday. */
const DEFAULT_START = Date.UTC(2024, 0, 1);
const AVERAGE_MONTH_MS = (365.2425 * DAY_MS) / 12;
/** Making one anew takes about a microsecond, since the zones remember their offsets. */
const REMEMBERED_CALENDARS = 50_000;

class ZonedCalendar implements Calendar {
  readonly #zone: Zone;
  readonly #periodMs: number;
  /** How many months a period has, or 0 for a day or a week. */
  readonly #months: number;
  /** The anchor's local time. */
  readonly #localStart: number;
  #last: Boundaries | undefined;

  constructor(
    periodMs: number,
    zone: Zone,
    readonly anchor: number | undefined,
  ) {
    this.#zone = zone;
    this.#periodMs = periodMs;
    this.#months = Math.round(periodMs / AVERAGE_MONTH_MS);
    this.#localStart = anchor === undefined ? DEFAULT_START : zone.localTime(anchor);
  }

  get timeZone(): string {
    return this.#zone.name;
  }

  around(time: number): Boundaries {
    if (!this.#last || time < this.#last[0] || time >= this.#last[1]) this.#last = this.#find(time);
    return this.#last;
  }

  #find(time: number): Boundaries {
    const averageMs = this.#months * AVERAGE_MONTH_MS || this.#periodMs;
    let index = Math.floor((this.#zone.localTime(time) - this.#localStart) / averageMs);
    let start = this.#startOf(index);
    while (start > time) start = this.#startOf(--index);
    let end = this.#startOf(++index);
    while (end <= time) [start, end] = [end, this.#startOf(++index)];
    const boundaries = [start, end];
    while (boundaries.length < 4) {
      const next = this.#startOf(++index);
      // A zone that skips a whole day has two periods start at once.
      if (next > boundaries[boundaries.length - 1]) boundaries.push(next);
    }
    return [start, end, boundaries[2], boundaries[3]];
  }

  /** Each start counts from the anchor, so that a short month does not move the later ones. */
  #startOf(index: number): number {
    if (this.#months === 0) return this.#zone.instantOf(this.#localStart + index * this.#periodMs);
    const anchor = new Date(this.#localStart);
    const [year, month, day] = [anchor.getUTCFullYear(), anchor.getUTCMonth(), anchor.getUTCDate()];
    const timeOfDay = this.#localStart - Date.UTC(year, month, day);
    const ownMonth = month + index * this.#months;
    const midnight = Math.min(Date.UTC(year, ownMonth, day), Date.UTC(year, ownMonth + 1, 0));
    return this.#zone.instantOf(midnight + timeOfDay);
  }
}

/** By period, zone and anchor as they were given. One key of all three would have to be built for every call. */
const calendars = new Map<number, Map<unknown, Map<unknown, Calendar>>>();
let calendarCount = 0;

export function calendarOf(periodMs: number, timeZone: unknown, anchor: unknown): Calendar {
  const anchorKey = withoutDate(anchor);
  // A small integer is a much faster key.
  const days = (periodMs / DAY_MS) | 0;
  const known = calendars.get(days)?.get(timeZone)?.get(anchorKey);
  if (known) return known;

  const zone = Zone.named(timeZone);
  const calendar = new ZonedCalendar(periodMs, zone, readAnchor(anchor));
  if (++calendarCount % REMEMBERED_CALENDARS === 0) calendars.clear();
  const byZone = calendars.get(days) ?? new Map();
  const byAnchor = byZone.get(timeZone) ?? new Map();
  byAnchor.set(typeof anchorKey === 'string' ? detached(anchorKey) : anchorKey, calendar);
  calendars.set(days, byZone.set(timeZone && zone.name, byAnchor));
  return calendar;
}
