// A time zone's offsets from UTC. `Intl` is slow, so it is asked about each day only once.

import { invalid } from '../../common/errors';
import { detached, RecentMap } from '../../common/recent';

export const DAY_MS = 86_400_000;
const [REMEMBERED_ZONES, REMEMBERED_DAYS] = [1000, 8000];
/** `Intl` takes other abbreviations too, and reads BST as Bangladesh and IST as India. */
const IANA_ABBREVIATIONS = /^(UTC|UCT|GMT|[CEMW]ET|[EMH]ST|PRC|RO[CK])$/i;

/** A UTC day in which the offset changes. */
interface Transition {
  readonly at: number;
  readonly before: number;
  readonly after: number;
}

const zones = new RecentMap<Zone>(REMEMBERED_ZONES);

function formatIn(timeZone: unknown): Intl.DateTimeFormat | undefined {
  if (typeof timeZone !== 'string' || !/^[a-z]/i.test(timeZone)) return undefined;
  if (timeZone.length === 3 && !IANA_ABBREVIATIONS.test(timeZone)) return undefined;
  try {
    return new Intl.DateTimeFormat('en-US', { timeZone, year: 'numeric', timeZoneName: 'longOffset' });
  } catch {
    return undefined;
  }
}

export class Zone {
  static readonly UTC = new Zone('UTC', undefined);

  readonly #format: Intl.DateTimeFormat | undefined;
  readonly #days = new Map<number, number | Transition>();

  private constructor(
    readonly name: string,
    format: Intl.DateTimeFormat | undefined,
  ) {
    this.#format = format;
  }

  static named(name: unknown = 'UTC'): Zone {
    const known = name === 'UTC' ? Zone.UTC : typeof name === 'string' && zones.get(name);
    if (known) return known;
    const format = formatIn(name);
    if (!format) throw invalid('timeZone', name, "an IANA name such as 'America/New_York'");
    const zone = new Zone(detached(name as string), format);
    zones.set(zone.name, zone);
    return zone;
  }

  /** What the zone's clocks show at `time`, as if that were UTC. */
  localTime(time: number): number {
    return time + this.#offsetAt(time);
  }

  /** When the clocks show a local time. One that is skipped moves forward by the gap, and of two it is the first. */
  instantOf(local: number): number {
    const [early, late] = [local - this.#offsetAt(local - DAY_MS), local - this.#offsetAt(local + DAY_MS)];
    return this.localTime(early) !== local && this.localTime(late) === local ? late : early;
  }

  #offsetAt(time: number): number {
    if (!this.#format) return 0;
    const day = Math.floor(time / DAY_MS);
    let known = this.#days.get(day);
    if (known === undefined) {
      if (this.#days.size === REMEMBERED_DAYS) this.#days.clear();
      known = this.#readDay(day * DAY_MS);
      this.#days.set(day, known);
    }
    return typeof known === 'number' ? known : time < known.at ? known.before : known.after;
  }

  /** No zone has changed its offset twice in one day. */
  #readDay(start: number): number | Transition {
    const [before, after] = [this.#ask(start), this.#ask(start + DAY_MS)];
    if (before === after) return before;
    let [low, high] = [start, start + DAY_MS];
    while (high - low > 1) {
      const middle = Math.floor((low + high) / 2);
      if (this.#ask(middle) === before) low = middle;
      else high = middle;
    }
    return { at: high, before, after };
  }

  #ask(time: number): number {
    const text = this.#format?.format(time) ?? '';
    const [, sign, hours = 0, minutes = 0, seconds = 0] = /GMT(\D)(\d+):(\d+)(?::(\d+))?/.exec(text) ?? [];
    const ms = 1000 * (3600 * Number(hours) + 60 * Number(minutes) + Number(seconds));
    return sign === '+' ? ms : 0 - ms;
  }
}
