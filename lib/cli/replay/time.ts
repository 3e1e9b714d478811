// Times as logs and spreadsheets write them. `Date.parse` is no help: it guesses, and uses the machine's zone.

import { HOUR, MINUTE, SECOND } from '../amounts';
import { Failure, MISUSED } from '../failure';
import { quoted } from '../output/text';
import { Unreadable } from './formats/format';

export interface TimeOptions {
  readonly dateOrder?: 'dmy' | 'mdy';
  readonly timeUnit?: keyof typeof DIGITS_BELOW_MS;
}

const DIGITS_BELOW_MS = { s: -3, ms: 0, us: 3, ns: 6 };
/** From 1985 to 2128, a number's size gives its unit away. */
const EPOCH_MS = { least: 5e11, most: 5e12 };
const LATEST_MS = Date.UTC(2200, 0);
const MAX_LENGTH = 100;
const MONTHS = ['jan', 'feb', 'mar', 'apr', 'may', 'jun', 'jul', 'aug', 'sep', 'oct', 'nov', 'dec'];

const USUAL_EPOCH_MS = /^1\d{12}$/;
const NUMBER = /^(\d+)(?:[.,](\d+))?(?:e\+?(\d\d?))?$/i;
const COMPACT = /^((?:19|20)\d\d)(\d\d)(\d\d)[T_-]?(\d\d)(\d\d)(\d\d)([.,]\d+)?(Z|[+-]\d{4})?$/;
const CLOCK =
  /^(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?\s*(?:([ap])\.?m\.?)?\s*(Z|UTC|GMT)?(?:([+-])(\d\d?):?(\d\d)?)?(?: UTC| \(.*\))?$/i;
/** Captures the date and the time of day, around a separator. */
const DATE_AND_CLOCK = /^(.{5,40}?\d)(?:T|[:_]|,?\s+(?:(?:@|at|-) )?)(\d\d?:\d\d.*)$/i;
const SECONDS = /^[0-5]\d(?:[.,]\d+)?$/;
/** Where `SECONDS` has its digits, down to the millisecond. */
const DIGIT_PLACES = [0, 1, 3, 4, 5];
const ZERO = 0x30;
const YEAR_FIRST = /^(\d{4})[-/.](\d\d?)[-/.](\d\d?)$/;
const YEAR_LAST = /^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)$/;
const WEEKDAY = /^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+/i;
const DAY_AND_MONTH = /^(?<day>\d\d?)[-/. ]+(?<month>[a-z]{3})[a-z]*[-/., ]+(?<year>\d{4})$/i;
const MONTH_AND_DAY = /^(?<month>[a-z]{3})[a-z]*\.? +(?<day>\d\d?),? +(?<year>\d{4})$/i;

function midnight(year: number, month: number, day: number): number {
  const ms = Date.UTC(year, month - 1, day);
  const exists = year >= 1970 && month >= 1 && month <= 12 && new Date(ms).getUTCDate() === day;
  return exists ? ms : Number.NaN;
}

/** Moves the decimal point in the text and truncates, since as doubles 1.001 × 1000 falls short of 1001. */
function shifted(whole: string, fraction: string, places: number): number {
  const length = whole.length + places;
  return length > 0 ? Number((whole + fraction).padEnd(length, '0').slice(0, length)) : 0;
}

/** Reads one file's times as epoch milliseconds, cut and not rounded. */
export class TimeReader {
  /** Whether a time had no zone, and was read as UTC. */
  assumedUtc = false;
  readonly #options: TimeOptions;
  #dateOrder: TimeOptions['dateOrder'];
  #lastText: string | undefined;
  #lastTime: number | Unreadable = 0;
  /** The last date and its separator, which most lines share with the line before. */
  #datePrefix: string | undefined;
  #midnight = 0;
  /** The text around the last time's seconds, and the start of its minute. */
  #minute: { before: string; after: string; start: number } | undefined;

  constructor(options: TimeOptions) {
    this.#options = options;
    this.#dateOrder = options.dateOrder;
  }

  read(text: string): number | Unreadable {
    if (text !== this.#lastText) {
      const time = this.#inLastMinute(text) ?? this.#parse(text);
      const isValid = time instanceof Unreadable || (time >= 0 && time < LATEST_MS);
      this.#lastTime = isValid
        ? time
        : new Unreadable(text ? `${quoted(text)} is not a date and time` : 'it has no time');
      this.#lastText = text;
    }
    return this.#lastTime;
  }

  /** A shortcut for busy logs, in which only the seconds differ from one line to the next. */
  #inLastMinute(text: string): number | undefined {
    if (!this.#minute) return undefined;
    const { before, after, start } = this.#minute;
    const end = text.length - after.length;
    if (text.slice(0, before.length) !== before || text.slice(end) !== after) return undefined;
    const seconds = text.slice(before.length, end);
    if (!SECONDS.test(seconds)) return undefined;
    let ms = 0;
    for (const at of DIGIT_PLACES) ms = 10 * ms + (at < seconds.length ? seconds.charCodeAt(at) - ZERO : 0);
    return start + ms;
  }

  #parse(text: string): number | Unreadable {
    if (text.length > MAX_LENGTH) return Number.NaN;
    if (!this.#options.timeUnit && USUAL_EPOCH_MS.test(text)) return Number(text);
    if (this.#datePrefix !== undefined && text.startsWith(this.#datePrefix)) {
      const time = this.#onDay(this.#datePrefix, text.slice(this.#datePrefix.length));
      if (!Number.isNaN(time)) return time;
    }
    if (COMPACT.test(text)) return this.#parse(text.replace(COMPACT, '$1-$2-$3T$4:$5:$6$7$8'));
    const number = NUMBER.exec(text);
    if (number) return this.#fromNumber(number);
    const [, date, clock] = DATE_AND_CLOCK.exec(text) ?? [];
    if (date === undefined) return Number.NaN;
    this.#midnight = this.#date(date);
    this.#datePrefix = text.slice(0, -clock.length);
    return this.#onDay(this.#datePrefix, clock);
  }

  #fromNumber([text, whole, fraction = '', exponent]: RegExpExecArray): number | Unreadable {
    const inUnit = (digitsBelowMs: number) => shifted(whole, fraction, Number(exponent ?? 0) - digitsBelowMs);
    if (this.#options.timeUnit) return inUnit(DIGITS_BELOW_MS[this.#options.timeUnit]);
    if (exponent && fraction.length < 9) {
      return new Unreadable(`the time ${quoted(text)} has been rounded, as spreadsheets do to long numbers`);
    }
    const digits = whole.length + Number(exponent ?? 0);
    const ms = inUnit(3 * Math.round((digits - 13) / 3));
    if (digits >= 9 && digits <= 19 && ms >= EPOCH_MS.least && ms < EPOCH_MS.most) return ms;
    return new Unreadable(
      `${quoted(text)} is not an epoch time (give --time-unit for an offset, and save a spreadsheet's dates as text)`,
    );
  }

  #date(text: string): number {
    const iso = YEAR_FIRST.exec(text);
    if (iso) return midnight(Number(iso[1]), Number(iso[2]), Number(iso[3]));
    const numeric = YEAR_LAST.exec(text);
    if (numeric) return this.#dateInOrder(text, Number(numeric[1]), Number(numeric[2]), Number(numeric[3]));
    const words = text.replace(WEEKDAY, '');
    const parts = (DAY_AND_MONTH.exec(words) ?? MONTH_AND_DAY.exec(words))?.groups;
    if (!parts) return Number.NaN;
    return midnight(Number(parts.year), MONTHS.indexOf(parts.month.toLowerCase()) + 1, Number(parts.day));
  }

  #dateInOrder(text: string, first: number, second: number, year: number): number {
    // A part over 12 shows the order, except in a date like 13/02/24, which may also start with its year.
    if (first > 12 !== second > 12 && (year >= 100 || second > 12))
      this.#dateOrder ??= first > 12 ? 'dmy' : 'mdy';
    if (this.#dateOrder === undefined && (year < 100 || (first !== second && first <= 12))) {
      throw new Failure(
        `the date ${quoted(text)} can be read in several ways. Add --date-order dmy or --date-order mdy.`,
        MISUSED,
      );
    }
    const [day, month] = this.#dateOrder === 'dmy' ? [first, second] : [second, first];
    return midnight(year < 100 ? 2000 + year : year, month, day);
  }

  #onDay(datePrefix: string, text: string): number | Unreadable {
    const clock = CLOCK.exec(text);
    if (!clock) {
      const zone = /\d(?: [AP]M)? ([A-Z]{3,5})$/.exec(text)?.[1];
      return zone ? new Unreadable(`the zone ${zone} needs to be an offset, such as +01:00`) : Number.NaN;
    }
    const [, hours, minutes, seconds = '0', fraction = '', half, utc, sign, zoneHours, zoneMinutes = '0'] =
      clock;
    if (+hours > (half ? 12 : 23) || +minutes > 59 || +seconds > 60 || +zoneHours > 14) return Number.NaN;
    const hour = half ? (+hours % 12) + (half.toLowerCase() === 'p' ? 12 : 0) : +hours;
    const offset = sign ? (sign === '-' ? -1 : 1) * (+zoneHours * HOUR + +zoneMinutes * MINUTE) : 0;
    if (!sign && !utc) this.assumedUtc = true;
    const start = this.#midnight + hour * HOUR + +minutes * MINUTE - offset;
    if (clock[3] !== undefined) {
      const secondsAt = `${hours}:${minutes}:`.length;
      const after = text.slice(secondsAt + seconds.length + (fraction ? fraction.length + 1 : 0));
      this.#minute = { before: datePrefix + text.slice(0, secondsAt), after, start };
    }
    return start + +seconds * SECOND + shifted('', fraction, 3);
  }
}

export function looksLikeTime(text: string): boolean {
  const readers = [new TimeReader({ dateOrder: 'dmy' }), new TimeReader({ dateOrder: 'mdy' })];
  return readers.some((reader) => typeof reader.read(text) === 'number');
}
