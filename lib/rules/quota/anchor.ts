import { invalid } from '../../common/errors';

const ISO_TIME = /^\s*(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|([+-]\d\d)(?::?(\d\d))?)\s*$/i;
/** A database's driver gives a 64-bit column as text. */
const EPOCH_TEXT = /^\d{12,13}$/;
const [EARLIEST, LATEST] = [Date.UTC(1900, 0), Date.UTC(10_000, 0)];
const ACCEPTED =
  "a Date, epoch milliseconds, or ISO text with a time and an offset, such as '2026-01-31T10:00:00Z'";

function timeOfText(text: string): number {
  const [, day, time, offset, hours, minutes = '00'] = ISO_TIME.exec(text) ?? [];
  if (!day) return EPOCH_TEXT.test(text) ? Number(text) : Number.NaN;
  // `Date` would read 30 February as a day in March.
  const isRealDay = new Date(day).getUTCDate() === Number(day.slice(8));
  return isRealDay
    ? Date.parse(`${day}T${time}${hours ? `${hours}:${minutes}` : offset.toUpperCase()}`)
    : Number.NaN;
}

/** A Date as its milliseconds, and anything else as it is. `instanceof` would miss a Date from outside Jest's sandbox. */
export const withoutDate = (given: unknown): unknown =>
  typeof given === 'object' && Object.prototype.toString.call(given) === '[object Date]'
    ? Number(given)
    : given;

/** In epoch milliseconds. */
export function readAnchor(given: unknown): number | undefined {
  if (given === undefined) return undefined;
  const time = typeof given === 'string' ? timeOfText(given) : withoutDate(given);
  // Payment providers give seconds, which would pass for some day early in 1970.
  if (typeof given === 'number' && given >= 1e9 && given < 1e10)
    throw invalid('anchor', given, 'in milliseconds, not seconds');
  if (typeof time === 'number' && time >= EARLIEST && time < LATEST) return Math.floor(time);
  throw invalid('anchor', given, ACCEPTED);
}
