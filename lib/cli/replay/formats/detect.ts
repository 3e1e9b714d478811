// Tries every format on the start of a file, bare and inside every wrapper, and takes the one that fits best.

import { Failure } from '../../failure';
import { quoted, withoutPasswords } from '../../output/text';
import { findClient } from '../client';
import { type ColumnOptions, namedIn } from '../columns';
import { isPrivate } from '../forwarded';
import { fieldsNamed } from '../names';
import { findRequestRule } from '../requests';
import { conditionsOn, matcher } from '../where';
import { csv } from './csv';
import { findLayout } from './csv-layout';
import { type Format, isBlank, plain, type Sample, sampleOf, valuesOf } from './format';
import { bestFirst } from './scores';
import { FORMATS, type LineFormat, PREFIXES } from './table';
import { type Wrapper, wrapped } from './wrapped';

export interface FormatOptions extends ColumnOptions {
  readonly pattern?: LineFormat;
}

/** Low, since logs hold other output too, such as stack traces. */
const MIN_MATCHING_SHARE = 0.05;
const MAX_WRAPPERS = 3;
const DOCKER = 'Docker json-file';
const MESSAGE = /^(log|message|msg|textpayload)$/;
/** Four NULs, since a text file may have a stray one. */
const NOT_TEXT = /(?:\0[^\0]*){4}/;
const UTF_16 = /^\ufffd\ufffd(?:.\0|\0.)|^(?:[ -~]\0){4}|^(?:\0[ -~]){4}/s;
const TIME_OF_DAY = /\d\d:\d\d:\d\d/;
const JSON_DOCUMENT = /^(?:\[\s*(?:$|\{)|\{$)/;
/** Python and Java put a comma before the milliseconds, which would pass for a table's separator. */
const COMMA_IN_TIME = /^[\d-]{10} [\d:]{8},\d{3} +[^\d\s]/;

function requestsIn(sample: Sample): readonly unknown[] {
  if (sample.format.holds === 'requests') return sample.rows;
  const rule = findRequestRule(sample);
  return rule ? sample.rows.filter(rule.isRequest) : [];
}

/** A proxy and the app behind it may share a file. The one that saw the real clients is the better source. */
function ranked(sample: Sample, lineCount: number, options: FormatOptions) {
  const isNamed = namedIn(options);
  const requests = requestsIn(sample);
  const client = findClient({ ...sample, rows: requests });
  const isCommon = sample.rows.length >= MIN_MATCHING_SHARE * lineCount;
  const scores = [
    sample.format.fields.filter(({ name }) => isNamed(name)).length,
    Number(isCommon),
    client ? valuesOf(client, requests).filter((address) => !isPrivate(address)).length : 0,
    requests.length,
    sample.rows.length,
  ];
  return { sample, scores, fits: isCommon || requests.length > 0 };
}

function wrapperOf({ format }: Sample, options: FormatOptions): Wrapper | undefined {
  const [message] = fieldsNamed(format.fields, MESSAGE);
  if (!message) return undefined;
  const isDocker = message.name === 'log' && fieldsNamed(format.fields, /^(stream|time)$/).length === 2;
  const others = format.fields.filter((field) => field !== message);
  const isPicked = matcher(conditionsOn(others, options.where));
  return { name: isDocker ? DOCKER : format.name, format, message, isPicked };
}

/** The format inside the messages of `outer`, with `outer` round it. */
function unwrapped(outer: Sample, options: FormatOptions, depth: number): Format | undefined {
  const wrapper = depth < MAX_WRAPPERS && wrapperOf(outer, options);
  if (!wrapper) return undefined;
  const messages = valuesOf(wrapper.message, outer.rows.filter(wrapper.isPicked));
  const inner = bestFit(messages.map(plain), options, depth + 1);
  if (!inner) return undefined;
  // Objects and tables are formats in their own right, unless their messages are requests.
  const isOnlyWrapper = outer.format.holds === 'requests' || wrapper.name === DOCKER;
  return isOnlyWrapper || requestsIn(inner).length > 0 ? wrapped(wrapper, inner.format) : undefined;
}

function bestFit(lines: readonly string[], options: FormatOptions, depth = 0): Sample | undefined {
  const samplesOf = (kinds: readonly LineFormat[]) =>
    kinds.map(({ open }) => sampleOf(open(lines), lines)).filter(({ rows }) => rows.length > 0);
  const bare = samplesOf(FORMATS);
  const inWrappers = [...samplesOf(PREFIXES), ...bare]
    .flatMap((outer) => unwrapped(outer, options, depth) ?? [])
    .map((format) => sampleOf(format, lines));
  // Docker logs whatever a container prints, so its own lines are not requests unless the options say so.
  const isExplained = inWrappers.length === 0 && (options.id || options.where);
  const usable = options.pattern
    ? samplesOf([options.pattern])
    : bare.filter((sample) => isExplained || wrapperOf(sample, options)?.name !== DOCKER);
  return [...inWrappers, ...usable]
    .map((sample) => ranked(sample, lines.length, options))
    .filter(({ fits }) => fits)
    .sort(bestFirst)[0]?.sample;
}

function tableIn(sample: readonly string[], options: FormatOptions): Format | undefined {
  const layout = findLayout(sample, namedIn(options));
  // A header has no time of day. Such a line is from a log that happens to have commas or bars.
  if (!layout || layout.names.some((name) => TIME_OF_DAY.test(name))) return undefined;
  const table = csv(layout);
  return unwrapped(sampleOf(table, sample), options, 0) ?? table;
}

function refuseIfNotText(file: string, lines: readonly string[]): void {
  if (UTF_16.test(lines[0])) {
    throw new Failure(
      `${file} is UTF-16, not UTF-8 text. Save it as UTF-8. In PowerShell: Get-Content OLD | Set-Content -Encoding utf8 NEW`,
    );
  }
  if (NOT_TEXT.test(lines.slice(0, 5).join(''))) {
    throw new Failure(
      `${file} is not UTF-8 text. Save a workbook as "CSV UTF-8", and unpack any archive but gzip.`,
    );
  }
}

/** The format of a file that starts with these lines, or none if they are blank. */
export function detectFormat(
  file: string,
  sample: readonly string[],
  options: FormatOptions,
): Format | undefined {
  const lines = sample.filter((line) => !isBlank(line)).map(plain);
  if (lines.length === 0) return undefined;
  if (JSON_DOCUMENT.test(lines[0])) {
    const filter =
      lines[0] === '{' ? 'jq -c . puts each object on one line' : "jq -c '.[]' turns an array into lines";
    throw new Failure(`${file} is a JSON document, not JSON Lines. ${filter}.`);
  }
  const best = bestFit(lines, options);
  if (best) return best.format;
  refuseIfNotText(file, lines);
  const start = `It starts with ${quoted(withoutPasswords(lines[0].slice(0, 1000)))}.`;
  if (options.pattern) throw new Failure(`--pattern matches no line at the start of ${file}. ${start}`);
  const mayBeTable = !lines[0].startsWith('{"') && !COMMA_IN_TIME.test(lines[0]);
  const table = mayBeTable && tableIn(sample, options);
  if (table) return table;
  throw new Failure(
    `found no requests in a known format at the start of ${file}. ${start}\n` +
      'replay --help lists the formats. Describe any other with --pattern, a regular expression that names its ' +
      String.raw`columns, such as '^(?<time>\S+) (?<address>\S+)'.`,
  );
}
