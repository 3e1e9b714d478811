// Signs that the lines taken as requests are not one request each.

import { quoted } from '../output/text';
import { given, plain, type Sample, valuesOf } from './formats/format';
import { fieldsNamed } from './names';
import { MESSAGE_NAME, type RequestRule } from './requests';

const REPLICA_NUMBER = /[-_.]\d+(\..*)?$/;
const REQUEST_ID_NAME = /(req|request|correlation)id$/;
const LEVEL = /^(trace|debug|info|warn|warning|error|fatal|critical)$/i;

const cannotTell = (counted: string, example: string) =>
  `Cannot tell which lines are requests, so ${counted} counts as one. Pick them with --where, as in --where ${example}.`;

function commonest(values: readonly string[]): string[] {
  const counts = new Map<string, number>();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1]).map(([value]) => value);
}

function severalSources({ format, rows }: Sample): string | undefined {
  for (const field of fieldsNamed(format.fields, /^(container|program)$/)) {
    const sources = commonest(valuesOf(field, rows));
    if (field.layer && new Set(sources.map((name) => name.replace(REPLICA_NUMBER, ''))).size > 1) {
      return (
        `The requests come from more than one ${field.name}. If one passes requests to another, they count twice. ` +
        `Pick one with --where ${field.name}=${quoted(sources[0])}.`
      );
    }
  }
  return undefined;
}

function severalLinesEach({ format, rows }: Sample, rule: RequestRule | undefined): string | undefined {
  if (format.holds !== 'events' || rule?.evidence === 'known logger') return undefined;
  const [message] = fieldsNamed(format.fields, MESSAGE_NAME);
  const messages = message ? commonest(valuesOf(message, rows)) : [];
  const [requestId] = fieldsNamed(format.fields, REQUEST_ID_NAME);
  const ids = requestId ? valuesOf(requestId, rows).filter(given) : [];
  const repeatsIds = new Set(ids).size < ids.length;
  const isMixed = messages.length > 1;
  const isInDoubt = repeatsIds || (isMixed && rule?.evidence !== 'status');
  if (!isInDoubt) return undefined;
  const example = isMixed ? `${message.name}=${quoted(messages[0])}` : 'COLUMN=VALUE';
  return cannotTell(rule ? `every line with ${rule.description}` : 'every line', example);
}

/** A program's log in columns passes for a table. */
function hasLogLevels({ format, rows }: Sample): string | undefined {
  const isLevels = (values: string[]) =>
    values.length > 0 && values.every((value) => LEVEL.test(plain(value)));
  const isLog =
    format.holds === 'table rows' && format.fields.some((field) => isLevels(valuesOf(field, rows)));
  return isLog ? cannotTell('every row', 'COLUMN=VALUE') : undefined;
}

/** Why the rows of `sample`, which are all taken as requests, may not be one request each. */
export function doubtsAbout(sample: Sample, rule: RequestRule | undefined): string[] {
  return [severalSources(sample), severalLinesEach(sample, rule), hasLogLevels(sample)].filter(
    (doubt) => doubt !== undefined,
  );
}
