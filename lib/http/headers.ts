import { invalid, misuse } from '../common/errors';
import { chargeOf, sustainedLimitOf } from '../model/decision';
import type { Decision, WindowUsage } from '../public';
import { distinct, distinctFrom, isNamedList, quoted } from './header-names';

const FORMATS = ['draft-8', 'draft-12', 'draft-7', 'draft-6', 'legacy'] as const;
export type HeaderFormat = (typeof FORMATS)[number];

const FIELDS = ['RateLimit', 'X-RateLimit']
  .flatMap((start) => [`${start}-Limit`, `${start}-Remaining`, `${start}-Reset`])
  .concat('RateLimit', 'RateLimit-Policy');
/** These formats each write the RateLimit field in another form, so no two can go together. */
const RIVALS = ['draft-7', 'draft-8', 'draft-12'] as const;

/** How the formats that list windows by name begin the two parameters of a usage. */
const LIST_PARAMETERS: Partial<Record<HeaderFormat, ListParameters>> = {
  'draft-8': { remaining: ';r=', reset: ';t=' },
  'draft-12': { remaining: ';a=', reset: ';w=' },
};

interface ListParameters {
  readonly remaining: string;
  readonly reset: string;
}

/** How a framework reads and sets a response's headers. */
export interface HeaderAccess<Response> {
  getHeader(response: Response, name: string): unknown;
  setHeader(response: Response, name: string, value: string): void;
  removeHeader(response: Response, name: string): void;
}

export function seconds(ms: number): number {
  // A bucket may take longer to refill than a structured field's 15 digits can say, or never do so.
  return Math.min(Math.ceil(ms / 1000), 999_999_999_999_999);
}

function readFormat(value: unknown = FORMATS[0]): HeaderFormat {
  if (FORMATS.includes(value as HeaderFormat)) return value as HeaderFormat;
  throw invalid('headers', value, `one of '${FORMATS.join("', '")}', an array of them, or false`);
}

function readFormats(option: unknown): HeaderFormat[] {
  if (option === false) return [];
  const list: unknown[] = Array.isArray(option) ? option : [option === true ? undefined : option];
  const formats = new Set(list.map(readFormat));
  const [one, other] = RIVALS.filter((format) => formats.has(format));
  if (other) {
    throw misuse(
      `headers cannot have both '${one}' and '${other}', which give the RateLimit field different forms`,
    );
  }
  return [...formats];
}

/** No quota returns before a block ends. */
function earliestResetMs(decision: Decision): number {
  const isBlocked = !decision.allowed && chargeOf(decision)?.blockedMs;
  return isBlocked && Number.isFinite(decision.retryAfterMs) ? decision.retryAfterMs : 0;
}

function decidingWindow({ windows, limit, count, resetMs }: Decision): WindowUsage {
  return (
    windows.find((one) => one.limit === limit && one.count === count && one.resetMs === resetMs) ?? windows[0]
  );
}

export class HeaderWriter<Response> {
  readonly #formats: readonly HeaderFormat[];
  readonly #access: HeaderAccess<Response>;
  /** Of the one format, if any, that lists windows. */
  readonly #list: ListParameters | undefined;
  /** A limiter's windows keep their names, so each is quoted once. */
  #names: readonly string[] | undefined;

  constructor(option: unknown, access: HeaderAccess<Response>) {
    this.#formats = readFormats(option);
    this.#list = this.#formats.map((format) => LIST_PARAMETERS[format]).find(Boolean);
    this.#access = access;
  }

  write(response: Response, decision: Decision): void {
    for (const format of this.#formats) {
      if (format === 'draft-8' || format === 'draft-12') this.writeListed(response, decision);
      else this.#writeDeciding(response, decision, format);
    }
  }

  /** For a limit that did not decide. Only the formats with lists show it. */
  writeListed(response: Response, decision: Decision): void {
    if (this.#list) this.#writeLists(response, decision, this.#list);
  }

  writeRetryAfter(response: Response, { allowed, retryAfterMs }: Decision): void {
    if (allowed || !Number.isFinite(retryAfterMs)) return;
    this.#access.setHeader(response, 'Retry-After', String(seconds(retryAfterMs)));
  }

  /** Removes what earlier limiters wrote, in any format. */
  erase(response: Response): void {
    for (const field of FIELDS) this.#access.removeHeader(response, field);
  }

  #writeLists(response: Response, decision: Decision, { remaining, reset }: ListParameters): void {
    const { windows } = decision;
    const earliest = earliestResetMs(decision);
    let policies = this.#listSoFar(response, 'ratelimit-policy');
    let usages = this.#listSoFar(response, 'ratelimit');
    this.#names ??= distinct(
      windows.map(({ name }) => quoted(name)),
      [],
    );
    const names = policies || usages ? distinctFrom(this.#names, policies, usages) : this.#names;
    for (let index = 0; index < windows.length; index++) {
      const window = windows[index];
      const policy = `${names[index]};q=${sustainedLimitOf(decision, window)};w=${Math.ceil(window.windowInSeconds)}`;
      const usage = `${names[index]}${remaining}${window.remaining}${reset}${seconds(Math.max(earliest, window.resetMs))}`;
      policies = policies ? `${policies}, ${policy}` : policy;
      usages = usages ? `${usages}, ${usage}` : usage;
    }
    this.#access.setHeader(response, 'RateLimit-Policy', policies as string);
    this.#access.setHeader(response, 'RateLimit', usages as string);
  }

  /** An earlier limiter's list. An older format's value is no list of names, and is replaced. */
  #listSoFar(response: Response, name: string): string | undefined {
    const value = this.#access.getHeader(response, name)?.toString();
    return value && isNamedList(value) ? value : undefined;
  }

  #writeDeciding(response: Response, decision: Decision, format: HeaderFormat): void {
    const { limit, remaining } = decision;
    const resetMs = Math.max(earliestResetMs(decision), decision.resetMs);
    const set = (name: string, value: string | number) =>
      this.#access.setHeader(response, name, String(value));
    if (format === 'draft-7') {
      set('RateLimit', `limit=${limit}, remaining=${remaining}, reset=${seconds(resetMs)}`);
    } else {
      const start = format === 'legacy' ? 'X-RateLimit' : 'RateLimit';
      set(`${start}-Limit`, limit);
      set(`${start}-Remaining`, remaining);
      set(`${start}-Reset`, seconds(format === 'legacy' ? Date.now() + resetMs : resetMs));
    }
    if (format !== 'legacy' && !this.#list) {
      set(
        'RateLimit-Policy',
        `${sustainedLimitOf(decision)};w=${Math.ceil(decidingWindow(decision).windowInSeconds)}`,
      );
    }
  }
}

const PLAIN_OBJECT: HeaderAccess<Record<string, string>> = {
  getHeader: (headers, name) => headers[name],
  setHeader: (headers, name, value) => void Object.assign(headers, { [name]: value }),
  removeHeader: (headers, name) => void delete headers[name],
};

/** The response headers for a decision, with `Retry-After` if a wait cures its denial. Default `'draft-8'`. */
export function headersFor(
  decision: Decision,
  format?: HeaderFormat | readonly HeaderFormat[] | boolean,
): Record<string, string> {
  if (!Array.isArray(decision?.windows)) {
    throw invalid('decision', decision, 'the awaited result of consume, peek or wait');
  }
  const headers = {};
  const writer = new HeaderWriter(format, PLAIN_OBJECT);
  writer.write(headers, decision);
  writer.writeRetryAfter(headers, decision);
  return headers;
}
