// Which lines count, and which fields give a request's time, id and cost.

import { Failure, MISUSED } from '../failure';
import { quoted } from '../output/text';
import { type Client, findClient } from './client';
import { doubtsAbout } from './doubts';
import type { Field, Sample } from './formats/format';
import { bareName, ownName } from './names';
import { findRequestRule, MESSAGE_NAME, type RequestRule } from './requests';
import type { TimeOptions } from './time';
import { findTimeColumns } from './time-columns';
import { findPeriods, findTotals, type Totals } from './totals';
import { type Condition, conditionsOn, fieldsCalled, matcher } from './where';

export interface ColumnOptions extends TimeOptions {
  readonly time?: string[];
  readonly id?: string[];
  readonly cost?: string[];
  readonly where?: Condition[];
}

export interface Columns {
  readonly time: Field[];
  readonly id: Field[];
  readonly cost: Field[];
  /** Found whether or not it is the id. */
  readonly client: Client | undefined;
  readonly totals: Totals | undefined;
  readonly requestRule: RequestRule | undefined;
  readonly doubts: string[];
  isPicked(row: unknown): boolean;
}

const NAMES_TO_LIST = 40;
const NO_ID = 'none';

export function namedIn({
  time = [],
  id = [],
  cost = [],
  where = [],
}: ColumnOptions): (name: string) => boolean {
  const texts = [...time, ...id, ...cost, ...where.map(({ column }) => column)];
  const names = texts.flatMap((text) => [text, ...text.split(',')]).map(bareName);
  // Ignore numbers: they name the columns of a table with no header, and may also be values.
  return (name) => /\D/.test(bareName(name)) && names.includes(bareName(name));
}

function listed(fields: readonly Field[]): string {
  if (fields.length === 0) return 'no columns';
  const names = fields.slice(0, NAMES_TO_LIST).map(({ name }) => quoted(name));
  return (
    names.join(', ') + (fields.length > NAMES_TO_LIST ? ` and ${fields.length - NAMES_TO_LIST} more` : '')
  );
}

function findFields(file: string, fields: readonly Field[], option: string, text: string): Field[] {
  if (text.includes(',') && !fields.some(({ name }) => name === text.trim())) {
    return text.split(',').flatMap((part) => findFields(file, fields, option, part));
  }
  const found = fieldsCalled(fields, text);
  if (found.length === 1) return found;
  const problem = found.length === 0 ? 'no column' : `${found.length} columns called`;
  throw new Failure(
    `${file} has ${problem} ${quoted(text)} for ${option}. It has ${listed(fields)}.`,
    MISUSED,
  );
}

function defaultTime(file: string, sample: Sample, options: TimeOptions): Field[] {
  // A header alone is an empty input, and no reason to ask for --time.
  if (sample.rows.length === 0) return [];
  const { chosen, possible } = findTimeColumns(sample);
  if (chosen) return chosen;
  const periods = findPeriods(sample, options);
  if (periods) return [periods.start];
  const { fields, holds } = sample.format;
  const saveThem = 'with them, as docker logs -t and journalctl -o short-iso do';
  const advice = {
    requests: `Save the log ${saveThem}.`,
    events: `Name one with --time, or save the log ${saveThem}.`,
    'table rows': 'Name one with --time.',
  }[holds];
  const problem =
    possible.length > 0
      ? `${file} may have its times in ${listed(possible)}. Choose with --time.`
      : `found no column of times in ${file}. ${advice} It has ${listed(fields)}.`;
  throw new Failure(problem, MISUSED);
}

/** The options overrule a logger's habits if they pick a message, or need fields that only other lines have. */
function isOverruled(rule: RequestRule, sample: Sample, options: ColumnOptions): boolean {
  const { fields } = sample.format;
  const picked = [...conditionsOn(fields, options.where).keys()];
  if (picked.some((field) => MESSAGE_NAME.test(ownName(field)))) return true;
  const isNamed = namedIn(options);
  const needed = fields.filter((field) => isNamed(field.name) && sample.rows.some(field.read));
  const requests = sample.rows.filter(rule.isRequest);
  return needed.some((field) => !requests.some(field.read));
}

/** The lines that a test picks may all come after the sample. The others are then the best guide. */
function narrowed(sample: Sample, test: (row: unknown) => boolean): Sample {
  const rows = sample.rows.filter(test);
  return rows.length > 0 ? { ...sample, rows } : sample;
}

export function chooseColumns(file: string, whole: Sample, options: ColumnOptions): Columns {
  const { fields, holds, wrappers } = whole.format;
  const find = (option: string, texts: readonly string[] = [], among = fields) =>
    texts.flatMap((text) => findFields(file, among, option, text));

  const whereColumns = options.where?.map(({ column }) => column);
  find('--where', whereColumns);
  const isPicked = matcher(conditionsOn(fields, options.where));
  const picked = narrowed(whole, isPicked);
  const loggerRule = findRequestRule(picked);
  const requestRule = loggerRule && isOverruled(loggerRule, picked, options) ? undefined : loggerRule;
  const sample = requestRule ? narrowed(picked, requestRule.isRequest) : picked;

  const time = options.time ? find('--time', options.time) : defaultTime(file, sample, options);
  const client = findClient(sample);
  const isLog = holds === 'requests' || wrappers !== undefined || loggerRule !== undefined;
  const isFree = (name: string) => fieldsCalled(fields, name).length === 0;
  let id: Field[] = client && isLog ? [client] : [];
  if (options.id?.join() === NO_ID && isFree(NO_ID)) id = [];
  else if (options.id)
    id = find('--id', options.id, client && isFree(client.name) ? [...fields, client] : fields);
  const cost = find('--cost', options.cost);

  const counted = narrowed(sample, (row) =>
    [...id, ...cost].every((field) => field === client || field.read(row)),
  );
  return {
    time,
    id,
    cost,
    client,
    totals: findTotals(sample, time, options),
    requestRule,
    doubts: doubtsAbout(counted, requestRule),
    isPicked,
  };
}
