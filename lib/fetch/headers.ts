// What a response says of a vendor's limits. A header that is malformed says nothing.

import { type Item, parseDictionary, parseList } from 'structured-headers';
import { clamp } from '../common/clamp';
import { type Moment, readAmount, readDate, readMoment } from './times';

/** The most limits that one response can teach. */
const MAX_LIMITS = 8;

/** One limit, as the vendor had it when it admitted the call. */
export interface Report {
  readonly name: string;
  /** A bucket refills steadily, and is full at its reset. Of a window we know only that some of it is free by then. */
  readonly isBucket: boolean;
  /** Whether a call takes of it by its size, as with tokens. */
  readonly isSized: boolean;
  readonly limit: number | undefined;
  readonly remaining: number;
  readonly reset: Moment | undefined;
  readonly windowMs?: number | undefined;
}

export interface Reading {
  readonly reports: readonly Report[];
  readonly isRefusal: boolean;
  /** How long a refusal says to wait. */
  readonly retryAfterMs: number | undefined;
}

type Get = (name: string) => string | undefined;
type Draft = Omit<Report, 'remaining'> & { readonly remaining: number | undefined };

const A_WINDOW = { isBucket: false, isSized: false };

/** The LLM vendors' headers: where the three fields go, and the limits that each has. */
const BUCKETS = [
  {
    header: (kind: string, field: string) => `x-ratelimit-${field}-${kind}`,
    kinds: ['requests', 'tokens', 'project-tokens'],
  },
  {
    header: (kind: string, field: string) => `anthropic-ratelimit-${kind}-${field}`,
    kinds: ['requests', 'tokens', 'input-tokens', 'output-tokens'],
  },
];

function parsed<Result>(parse: (text: string) => Result, text: string | undefined): Result | undefined {
  try {
    return text === undefined ? undefined : parse(text);
  } catch {
    return undefined;
  }
}

const textIn = (value: unknown) => (typeof value === 'number' ? `${value}` : undefined);
const parameter = (item: Item | undefined, name: string) => readAmount(textIn(item?.[1].get(name)));
const nameOf = ([name]: Item) => `${name}`.toLowerCase();
const listIn = (text: string | undefined) => (parsed(parseList, text) ?? []) as Item[];

function windowMsOf(policy: Item | undefined): number | undefined {
  const seconds = parameter(policy, 'w');
  return seconds ? seconds * 1000 : undefined;
}

/** Drafts 8 to 12 list their limits by name. Draft 12 has `a` and `w` where the others have `r` and `t`. */
function readNamed(get: Get, now: number): Draft[] {
  const policies = listIn(get('ratelimit-policy'));
  return listIn(get('ratelimit')).flatMap((item) => {
    const policy = policies.find((one) => nameOf(one) === nameOf(item));
    const unit = `${policy?.[1].get('qu') ?? 'requests'}`;
    if (unit === 'concurrent-requests') return [];
    return {
      name: nameOf(item),
      isBucket: false,
      isSized: !unit.startsWith('request'),
      limit: parameter(policy, 'q'),
      remaining: parameter(item, 'r') ?? parameter(item, 'a'),
      reset: readMoment(textIn(parameter(item, 't') ?? parameter(item, 'w')), now),
      windowMs: windowMsOf(policy),
    };
  });
}

/** Drafts 6 and 7 and the `X-RateLimit` headers show one limit, and differ only in where its fields are. */
function readUnnamed(get: Get, now: number): Draft[] {
  const fields = parsed(parseDictionary, get('ratelimit'));
  const sources: Get[] = [
    (field) => textIn(fields?.get(field)?.[0]),
    ...['ratelimit', 'x-ratelimit', 'x-rate-limit'].map(
      (start) => (field: string) => get(`${start}-${field}`),
    ),
  ];
  return sources.map((field) => {
    // Before draft 6, the policies followed the limit in its own header.
    const [first, ...inline] = listIn(field('limit'));
    const limit = readAmount(textIn(first?.[0]));
    const policy = [...listIn(get('ratelimit-policy')), ...inline].find(([quota]) => quota === limit);
    return {
      ...A_WINDOW,
      name: field('resource') ?? '',
      limit,
      remaining: readAmount(field('remaining')),
      reset: readMoment(field('reset-after') ?? field('reset'), now),
      windowMs: windowMsOf(policy),
    };
  });
}

function readBuckets(get: Get, now: number): Draft[] {
  return BUCKETS.flatMap(({ header, kinds }) =>
    kinds.map((kind) => {
      const [limit, reset] = [
        readAmount(get(header(kind, 'limit'))),
        readMoment(get(header(kind, 'reset')), now),
      ];
      const isBucket = limit !== undefined && reset !== undefined;
      const remaining = readAmount(get(header(kind, 'remaining')));
      return { name: kind, isBucket, isSized: kind !== 'requests', limit, remaining, reset };
    }),
  );
}

/** Our own clock is the finer, and is corrected only as far as the `Date` header proves it wrong. */
function vendorTime(get: Get, tripMs: number): number {
  const [own, date] = [Date.now(), readDate(get('date'))];
  return date === undefined ? own : clamp(own, date, date + 1000 + tripMs);
}

export function readResponse(
  { status, headers }: Pick<Response, 'status' | 'headers'>,
  tripMs: number,
): Reading {
  const get: Get = (name) => headers.get(name)?.trim();
  const now = vendorTime(get, tripMs);
  const valid = (drafts: Draft[]) =>
    drafts.filter((draft): draft is Report => draft.remaining !== undefined && draft.limit !== 0);
  const named = valid(readNamed(get, now));
  // A vendor that writes several formats shows the same limit in each.
  const windows = named.length > 0 ? named : valid(readUnnamed(get, now)).slice(0, 1);
  const isFromCache = (readAmount(get('age')) ?? 0) > 0;
  const reports = isFromCache ? [] : [...windows, ...valid(readBuckets(get, now))].slice(0, MAX_LIMITS);

  const retryAfterMs = readAmount(get('retry-after-ms')) ?? readMoment(get('retry-after'), now)?.ms;
  const isAdvised = retryAfterMs !== undefined;
  const isRefusal =
    status === 429 ||
    (status === 503 && isAdvised) ||
    (status === 403 && (isAdvised || reports.some(({ remaining }) => remaining === 0)));
  return { reports, isRefusal, retryAfterMs };
}
