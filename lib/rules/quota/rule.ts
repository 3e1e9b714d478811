import type { PeriodUsage, Standing } from '../../model/calendar';
import type { Rule } from '../../model/rule';
import { escapeName } from '../names';
import { calendarOf } from './calendar';

/** Where the two periods lie in a standing, and a period's end in that. */
const [CURRENT, PREVIOUS, END] = [3, 10, 3];

function readPeriod(answer: ArrayLike<number>, at: number): PeriodUsage {
  return {
    count: answer[at],
    paid: answer[at + 1],
    limit: answer[at + 2],
    end: answer[at + END],
    start: answer[at + 4],
    nextEnd: answer[at + 5],
    alerted: answer[at + 6],
  };
}

function readStanding(answer: ArrayLike<number>, at: number): Standing {
  return {
    now: answer[at],
    credits: answer[at + 1],
    isOpen: answer[at + 2] === 1,
    current: readPeriod(answer, at + CURRENT),
    previous: answer[at + PREVIOUS + END] === 0 ? undefined : readPeriod(answer, at + PREVIOUS),
  };
}

/** A count for each period of a calendar. Its parameter is the limit again, which a settlement needs too. */
export const quota: Rule = {
  number: 4,
  script: 'decide',
  defaultPrefix: 'sl:',
  options: ['timeZone', 'anchor'],
  lacks: ['several windows', 'prefetchMs'],
  countsDenials: false,
  hitsExpire: false,
  hasForeignKeys: false,
  refusal: (what) => `a Quota cannot do ${what}`,
  keyspace: (prefix, name, periodMs) => `${prefix}q1:${escapeName(name)}:${periodMs}`,
  terms: (limits, periodMs, { timeZone, anchor }) => ({
    limits,
    parameters: limits,
    calendar: calendarOf(periodMs, timeZone ?? undefined, anchor ?? undefined),
  }),
  readStanding,
};
