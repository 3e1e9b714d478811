// Reads Redis URLs as people paste them. No error message repeats a URL, since it may hold a password.

// Under jsdom the global `URL` is another class, which may lack `canParse`.
import { URL } from 'node:url';
import { misuse } from '../common/errors';

export interface UrlFields {
  host?: string;
  port?: string;
  path?: string;
  username?: string;
  password?: string;
  /** Percent-decoding changed the login, which may surprise whoever typed it. */
  wasDecoded?: true;
  db?: string;
  tls?: true;
  rejectUnauthorized?: false;
}

type Kind = 'tcp' | 'tls' | 'unix';

const SCHEMES: Readonly<Record<string, Kind>> = {
  redis: 'tcp',
  valkey: 'tcp',
  rediss: 'tls',
  valkeys: 'tls',
  unix: 'unix',
  'redis+unix': 'unix',
  'valkey+unix': 'unix',
};
/** Other clients' query parameters that ask for what we do anyway. */
const HARMLESS_QUERY = /^(family=[046]|protocol=(resp)?[23]|ssl_cert_reqs=(cert_)?required)$/i;
const NO_VERIFICATION = /^ssl_cert_reqs=(cert_)?none$/i;
/** What precedes the URL in a line of an env file, or in the command that a provider's dashboard shows. */
const PREFIX = /^(?:(?:export\s+)?\w+\s*=|(?:redis|valkey)-cli(\s+--tls)?\s+-u\s)\s*(?=["']?[a-z+]+:\/\/)/i;
/** Text that starts with no scheme, yet has a damaged or misplaced one, or is a .NET connection string. */
const NOT_A_BARE_ADDRESS = /:\/\/|^(?=[^:@]*:.*@)[^:@]*[\s"'`=/]|(rediss|valkeys)\W.*@|,\s*(password|ssl)=/is;
const ASKS_FOR_TLS = /(rediss|valkeys)\s*(:\s*[/\\]|\/\/|%3a)|\s--tls\b/i;
const MAX_LENGTH = 16_384;

function decode(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    // A bare % in a password that nobody escaped.
    return text;
  }
}

function unquote(text: string): string {
  // An env file that Docker reads keeps its quotes.
  return text
    .trim()
    .replace(/^(["'])(.*)\1$/, '$2')
    .trim();
}

export function isBlank(text: string): boolean {
  return unquote(text) === '';
}

function readLogin(login: string): UrlFields {
  const colon = login.indexOf(':');
  // As redis-cli does, take a lone word for the password.
  const password = login.slice(colon + 1);
  return {
    ...(colon >= 0 && { username: decode(login.slice(0, colon)) }),
    password: decode(password),
    ...(decode(password) !== password && { wasDecoded: true }),
  };
}

function readQuery(argument: string, query: string): UrlFields {
  const found: UrlFields = {};
  for (const [name, value] of new URLSearchParams(query)) {
    if (name === 'username' || name === 'password') found[name] = value;
    else if (name === 'db' && /^\d+$/.test(value)) found.db = value;
    else if (name === 'db') throw misuse(`${argument} has a db that is not a whole number`);
    else if ((name === 'ssl' || name === 'tls') && /^true$/i.test(value)) found.tls = true;
    else if (NO_VERIFICATION.test(`${name}=${value}`)) found.rejectUnauthorized = false;
    else if (!HARMLESS_QUERY.test(`${name}=${value}`)) {
      // The name may be a piece of a password.
      const which = /@|password/i.test(query)
        ? ', or a password in which ? and & are not escaped as %3F and %26'
        : ` '${name}'`;
      throw misuse(
        `${argument} has an unknown query parameter${which}; accepted are db, username, password, tls=true and ssl_cert_reqs=none`,
      );
    }
  }
  const isAsTyped = (name: 'username' | 'password') =>
    found[name] === undefined || query.split('&').includes(`${name}=${found[name]}`);
  return isAsTyped('username') && isAsTyped('password') ? found : { ...found, wasDecoded: true };
}

/** The host, port and database, or the socket's path. */
function readLocation(kind: Kind, location: string): UrlFields | undefined {
  if (/[?#]/.test(location) || !URL.canParse(`redis://${location}`)) return undefined;
  const { host, hostname, port, pathname } = new URL(`redis://${location}`);
  if (kind === 'unix')
    return !host && pathname && !pathname.includes('://') ? { path: decode(pathname) } : undefined;
  const db = /^\/?(\d*)\/?$/.exec(pathname)?.[1];
  if (db === undefined || /[%,=;"'`(){}]|^\d+$/.test(host)) return undefined;
  return { ...(hostname && { host: hostname }), ...(port && { port }), ...(db && { db }) };
}

/** The login runs to the last @, so that / ? # and @ in a password need no escaping. */
function readBeforeQuery(kind: Kind, text: string): UrlFields | undefined {
  const at = text.startsWith('/') ? -1 : text.lastIndexOf('@');
  const location = readLocation(kind, text.slice(at + 1));
  return location && at >= 0 ? { ...location, ...readLogin(text.slice(0, at)) } : location;
}

/** Everything after the scheme. A query starts at the first ? that follows a whole address. */
function readRest(argument: string, kind: Kind, rest: string): UrlFields | undefined {
  for (const { index } of rest.matchAll(/\?(?=[\w.-]+=|[^@]*$)/g)) {
    const before = readBeforeQuery(kind, rest.slice(0, index));
    const query = rest.slice(index + 1);
    if (before) return query.includes('#') ? undefined : { ...before, ...readQuery(argument, query) };
  }
  return readBeforeQuery(kind, rest);
}

export function readUrl(argument: string, given: string): UrlFields {
  if (given.length > MAX_LENGTH) throw misuse(`${argument} is longer than ${MAX_LENGTH} characters`);
  const [prefix = '', tlsFlag] = PREFIX.exec(unquote(given)) ?? [];
  const text = unquote(unquote(given).slice(prefix.length));
  const [, scheme, rest = text] = /^([a-z+]+):\/\/(.*)$/is.exec(text) ?? [];
  const name = scheme?.toLowerCase() ?? (text.startsWith('/') ? 'unix' : 'redis');
  if (!Object.hasOwn(SCHEMES, name)) {
    throw misuse(`${argument} must be a redis://, rediss://, valkey:// or unix:// URL, but got ${scheme}://`);
  }
  const found =
    !scheme && NOT_A_BARE_ADDRESS.test(text) ? undefined : readRest(argument, SCHEMES[name], rest);
  if (found && (SCHEMES[name] === 'tls' || tlsFlag)) found.tls = true;
  if (!found || (!found.tls && ASKS_FOR_TLS.test(text))) {
    throw misuse(
      `${argument} must be a URL such as redis://user:password@host:6379/0 or unix:///run/redis.sock, with no other text around it`,
    );
  }
  return found;
}
