// Which lines of a program's log are requests. It may log several lines for each, and others besides.

import { quoted } from '../output/text';
import { type Field, type Sample, valuesOf } from './formats/format';
import { fieldsNamed } from './names';

export interface RequestRule {
  /** Completes "the lines with". */
  readonly description: string;
  /** What shows that a request has only one such line. */
  readonly evidence: 'known logger' | 'status' | 'none';
  isRequest(row: unknown): boolean;
}

/** A field's bare name, and the value that it must have if not just any. */
type Mark = readonly [name: RegExp, value?: string];

/** The one line that each of these writes for every request. Fastify's errors have `req` and `res` too. */
const LOGGERS: Record<string, readonly Mark[]> = {
  Fastify: [[/^(msg|message)$/, 'incoming request']],
  'pino-http': [[/^reqmethod$/], [/^responsetime$/]],
  Caddy: [[/^(msg|event)$/, 'handled request']],
  Heroku: [[/^fwd$/], [/^method$/]],
};

export const MESSAGE_NAME = /^(msg|message|event|log)$/;
const METHOD_NAME = /method$|^(verb|req|request|requestline)$/;
const METHOD = /^(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS)\b/i;
const FIRST_ERROR_STATUS = 400;
const STATUS_NAME = /status(code)?$|responsecode$/;

/** Text that was copied from a web page may have no-break spaces. */
const withPlainSpaces = (text: string) => text.replaceAll('\xa0', ' ');

function loggerRule({ format, rows }: Sample, marks: readonly Mark[]): RequestRule | undefined {
  const tests = marks.map(([name, value]) => ({ field: fieldsNamed(format.fields, name)[0], value }));
  if (tests.some(({ field }) => !field)) return undefined;
  const isRequest = (row: unknown) =>
    tests.every(({ field, value }) =>
      value ? withPlainSpaces(field.read(row)) === value : field.read(row) !== '',
    );
  const parts = tests.map(({ field, value }) => (value ? `${field.name}=${quoted(value)}` : field.name));
  return rows.some(isRequest)
    ? { description: parts.join(' and '), evidence: 'known logger', isRequest }
    : undefined;
}

/** The status field that sets a request's last line apart from its other lines, if there is one. */
function endingStatus(fields: readonly Field[], rows: readonly unknown[]): Field | undefined {
  const [best] = fieldsNamed(fields, STATUS_NAME)
    .map((field) => ({ field, values: valuesOf(field, rows) }))
    .sort((a, b) => b.values.length - a.values.length);
  if (!best || best.values.length === rows.length) return best?.field;
  if (best.values.every((status) => Number(status) >= FIRST_ERROR_STATUS)) return undefined;
  // In a log with no messages, the odd line without a status is a request that was cut off.
  const isOddLine =
    best.values.length > (2 / 3) * rows.length && fieldsNamed(fields, MESSAGE_NAME).length === 0;
  return isOddLine ? undefined : best.field;
}

/** Lines with a method are about a request. If some have a status too, those are the ones that end it. */
function generalRule({ format, rows }: Sample): RequestRule | undefined {
  const method = fieldsNamed(format.fields, METHOD_NAME).find((field) =>
    valuesOf(field, rows).some((value) => METHOD.test(value)),
  );
  if (!method) return undefined;
  const status = endingStatus(format.fields, rows.filter(method.read));
  const fields = status ? [method, status] : [method];
  return {
    description: fields.map(({ name }) => name).join(' and '),
    evidence: status ? 'status' : 'none',
    isRequest: (row) => fields.every((field) => field.read(row) !== ''),
  };
}

export function findRequestRule(sample: Sample): RequestRule | undefined {
  if (sample.format.holds !== 'events') return undefined;
  const known = Object.values(LOGGERS).flatMap((marks) => loggerRule(sample, marks) ?? []);
  return known[0] ?? generalRule(sample);
}
