// A quota's periods as the docs define them, worked out by the Temporal polyfill.

const { Temporal } = require('@js-temporal/polyfill');

const DAYS = { day: 1, week: 7, month: 30.436875, year: 365.2425 };
const MONDAY_1_JANUARY = Temporal.PlainDateTime.from('2018-01-01T00:00');

const localTime = (time, timeZone) =>
  Temporal.Instant.fromEpochMilliseconds(time).toZonedDateTimeISO(timeZone).toPlainDateTime();

/** The start and end of the period that holds `time`. */
function periodAround(time, period, { timeZone = 'UTC', anchor } = {}) {
  const first = anchor === undefined ? MONDAY_1_JANUARY : localTime(anchor, timeZone);
  const startOf = (index) => first.add({ [`${period}s`]: index }).toZonedDateTime(timeZone).epochMilliseconds;
  let index = Math.round((time - startOf(0)) / (DAYS[period] * 86_400_000));
  while (startOf(index) > time) index--;
  while (startOf(index + 1) <= time) index++;
  return [startOf(index), startOf(index + 1)];
}

/** The times at which a zone's clocks change between two times. */
function clockChanges(timeZone, from, to) {
  const changes = [];
  let at = Temporal.Instant.fromEpochMilliseconds(from).toZonedDateTimeISO(timeZone);
  for (;;) {
    at = at.getTimeZoneTransition('next');
    if (!at || at.epochMilliseconds >= to) return changes;
    changes.push(at.epochMilliseconds);
  }
}

module.exports = { clockChanges, localTime, periodAround };
