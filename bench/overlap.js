// How much was going on at once. Times are whole milliseconds, and a period includes both of its ends.

function mostAtOnce(periods) {
  const starts = Float64Array.from(periods, ({ start }) => start).sort();
  const ends = Float64Array.from(periods, ({ end }) => end).sort();
  let [most, ended] = [0, 0];
  for (const [index, start] of starts.entries()) {
    while (ends[ended] < start) ended++;
    most = Math.max(most, index + 1 - ended);
  }
  return most;
}

/**
 * The most calls that both start and end within one span of `windowMs`. Each was admitted between its
 * start and its end, so a process that reads the clock late can only lower the result.
 */
function fullestSpan(calls, windowMs) {
  const short = calls.filter(({ start, end }) => end - start < windowMs);
  // For each call, the times at which a span that holds it can begin.
  return mostAtOnce(short.map(({ start, end }) => ({ start: end - windowMs + 1, end: start })));
}

/** The smallest bucket that could have admitted the calls, if `rate` units return in each `windowMs`. */
function leastBurst(calls, rate, windowMs) {
  const byEnd = calls.toSorted((one, other) => one.end - other.end);
  let least = 0;
  for (const { start: from } of calls) {
    for (const [index, { end }] of byEnd.filter(({ start }) => start >= from).entries())
      least = Math.max(least, index + 1 - Math.floor(((end - from) * rate) / windowMs));
  }
  return least;
}

module.exports = { fullestSpan, leastBurst, mostAtOnce };
