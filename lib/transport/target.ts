// Every form of the `redis` option, as the one shape that `src/node/target.rs` takes.

import { invalid, misuse } from '../common/errors';
import { defined, type Fields, fields, optionalFunction, optionalName, wholeNumber } from '../common/input';
import { fromUtf8 } from '../common/utf8';
import { identityOf } from '../common/weak';
import { isBlank, readUrl, type UrlFields } from './url';

interface Address {
  /** Without a port, the path of a unix socket. */
  readonly host: string;
  readonly port?: number;
}

interface Tls
  extends Readonly<Record<'ca' | 'cert' | 'key' | 'passphrase' | 'servername', string | undefined>> {
  readonly rejectUnauthorized: boolean;
}

export interface Access {
  readonly username: string | undefined;
  readonly password: string | undefined;
  /** Decoding the URL changed the login, which the error for a refused login should mention. */
  readonly wasDecoded: boolean;
  readonly credentials: (() => unknown) | undefined;
  readonly db: number;
  readonly tls: Tls | undefined;
}

export interface Target {
  readonly addresses: readonly Address[];
  readonly access: Access;
  readonly cluster: boolean;
  /** Neither the option nor REDIS_URL names an address. */
  readonly isDefault?: boolean;
  readonly sentinel?: { readonly primary: string; readonly access: Access };
}

const ACCESS = ['username', 'password', 'credentials', 'db', 'tls'];
const SERVER = ['url', 'host', 'port', 'path', ...ACCESS];
const SENTINELS = ['sentinels', 'name', 'sentinelUsername', 'sentinelPassword', 'sentinelTLS', ...ACCESS];
const CLUSTER = ['cluster', ...ACCESS];
const TLS = ['ca', 'cert', 'key', 'passphrase', 'servername', 'rejectUnauthorized'];
/** Common settings of ioredis and node-redis, of which `client.options` has at least one. */
const CLIENT_OPTIONS =
  /^(retryStrategy|maxRetriesPerRequest|lazyConnect|enableOfflineQueue|keyPrefix|redisOptions|socket|database|rootNodes)$/;

function secret(argument: string, value: unknown): string | undefined {
  if (value === undefined || value === null || value === '') return undefined;
  if (typeof value === 'string') return value;
  throw misuse(`${argument} must be a string, but got a value of type ${typeof value}`);
}

function pem(argument: string, value: unknown): string | undefined {
  if (Array.isArray(value)) return value.map((one) => pem(argument, one)).join('\n');
  // A file may start with a byte order mark, which counts as white space.
  const text = ArrayBuffer.isView(value) ? fromUtf8(value).trimStart() : secret(argument, value);
  // An environment variable often holds line breaks as \n.
  return text?.replaceAll('\\n', '\n');
}

function readTls(argument: string, value: unknown, url: UrlFields): Tls | undefined {
  if (value === false && url.tls) throw misuse(`${argument} is false, but the URL asks for TLS`);
  if (value === false || (value === undefined && !url.tls)) return undefined;
  if (value !== true && value !== undefined && typeof value !== 'object')
    throw invalid(argument, value, 'true, false or { ca, cert, key }');
  const given = fields(argument, value === true ? {} : value, TLS);
  const rejectUnauthorized = given.rejectUnauthorized ?? url.rejectUnauthorized ?? true;
  if (typeof rejectUnauthorized !== 'boolean')
    throw invalid(`${argument}.rejectUnauthorized`, rejectUnauthorized, 'true or false');
  const [ca, cert, key] = ['ca', 'cert', 'key'].map((field) => pem(`${argument}.${field}`, given[field]));
  if ((cert === undefined) !== (key === undefined))
    throw misuse(`${argument}.cert and ${argument}.key go together`);
  const passphrase = secret(`${argument}.passphrase`, given.passphrase);
  const servername = optionalName(`${argument}.servername`, given.servername);
  return { ca, cert, key, passphrase, servername, rejectUnauthorized };
}

/** A field that is given overrides the URL's. */
function readAccess(given: Fields, url: UrlFields, tlsArgument = 'redis.tls'): Access {
  const merged = { ...url, ...defined(given) };
  const username = secret('redis.username', merged.username);
  const credentials = optionalFunction('redis.credentials', given.credentials) as Access['credentials'];
  return {
    username,
    // A user with `nopass` logs in with any password.
    password:
      secret('redis.password', merged.password) ?? (username && username !== 'default' ? '' : undefined),
    wasDecoded: url.wasDecoded === true && given.password === undefined && !credentials,
    credentials,
    db: wholeNumber('redis.db', merged.db ?? 0, 0, 2 ** 31 - 1),
    tls: readTls(tlsArgument, given.tls, url),
  };
}

function readAddress(argument: string, given: Fields, defaultPort: number): Address {
  const path = optionalName(`${argument}.path`, given.path);
  if (path?.includes('://')) throw invalid(`${argument}.path`, path, "a unix socket's path");
  if (path !== undefined) return { host: path };
  const host = optionalName(`${argument}.host`, given.host) ?? '127.0.0.1';
  if (/[/\\@\s?=]|^[^:]*:\d+$/.test(host))
    throw invalid(`${argument}.host`, host, 'a host name or address alone');
  const port = wholeNumber(`${argument}.port`, given.port ?? defaultPort, 1, 65535);
  return { host: host.replace(/^\[(.*)\]$/, '$1').toLowerCase(), port };
}

/** The nodes' addresses, and the other fields of their URLs, merged. */
function readNodes(argument: string, list: unknown, defaultPort: number): [Address[], UrlFields] {
  if (!Array.isArray(list) || list.length === 0) {
    throw invalid(argument, list, 'an array of URLs or { host, port }, with at least one');
  }
  const nodes = Array.from(list, (node, index): Fields => {
    const path = `${argument}[${index}]`;
    return typeof node === 'string'
      ? { ...readUrl(path, node) }
      : fields(path, node ?? null, ['host', 'port']);
  });
  const addresses = nodes.map((node, index) => readAddress(`${argument}[${index}]`, node, defaultPort));
  return [addresses, Object.assign({}, ...nodes)];
}

function readCluster(given: Fields): Target {
  const [addresses, fromUrls] = readNodes('redis.cluster', given.cluster, 6379);
  return { addresses, access: readAccess(given, fromUrls), cluster: true };
}

function readSentinels(given: Fields): Target {
  const [addresses, fromUrls] = readNodes('redis.sentinels', given.sentinels, 26379);
  const primary = optionalName('redis.name', given.name);
  if (primary === undefined) throw invalid('redis.name', primary, "the primary's name among the Sentinels");
  const access = readAccess(given, {});
  const ofSentinels = {
    username: given.sentinelUsername ?? undefined,
    password: given.sentinelPassword ?? undefined,
    db: 0,
    tls: given.sentinelTLS ?? (given.tls || undefined),
  };
  const sentinel = { primary, access: readAccess(ofSentinels, fromUrls, 'redis.sentinelTLS') };
  return { addresses, access, cluster: false, sentinel };
}

/** Not `instanceof`, since under jsdom the global class is not that of `node:url`. */
function isUrlObject(value: unknown): value is URL {
  return Object.prototype.toString.call(value) === '[object URL]';
}

function readOptionalUrl(argument: string, value: unknown): UrlFields | undefined {
  const text = secret(argument, isUrlObject(value) ? value.href : value);
  return text === undefined || isBlank(text) ? undefined : readUrl(argument, text);
}

function readServer(argument: string, given: Fields): Target {
  const hasAddress = (given.host ?? given.port ?? given.path) !== undefined;
  const url =
    readOptionalUrl(argument, given.url) ??
    (hasAddress ? undefined : readOptionalUrl('REDIS_URL', process.env.REDIS_URL));
  const address = readAddress('redis', { ...url, ...defined(given) }, 6379);
  return {
    addresses: [address],
    access: readAccess(given, url ?? {}),
    cluster: false,
    isDefault: !url && !hasAddress,
  };
}

function readOption(option: unknown): Target {
  if (option === undefined || typeof option === 'string' || isUrlObject(option))
    return readServer('redis', { url: option });
  if (typeof option !== 'object' || option === null)
    throw invalid('redis', option, 'a URL or an object such as { host, port }');
  const given = option as Fields;
  const foreign = Object.keys(given).find((name) => CLIENT_OPTIONS.test(name));
  if (foreign) {
    throw misuse(
      `unknown option '${foreign}' in redis, which looks like a Redis client's options; pass the client itself as redis`,
    );
  }
  if (given.cluster !== undefined) return readCluster(fields('redis', given, CLUSTER));
  if (given.sentinels !== undefined) return readSentinels(fields('redis', given, SENTINELS));
  return readServer('redis.url', fields('redis', given, [...SERVER, 'sentinels', 'cluster']));
}

export function readTarget(option: unknown): Target {
  const target = readOption(option);
  const { addresses, access, sentinel } = target;
  if ((sentinel?.access ?? access).tls && addresses.some(({ port }) => port === undefined))
    throw misuse('redis.tls does not apply to a unix socket');
  return target;
}

/** Equal for targets that can share a transport. It holds the password, so never put it in a message. */
export function targetKey(target: Target): string {
  return JSON.stringify(target, (name, value) => {
    if (name === 'wasDecoded' || name === 'isDefault') return undefined;
    return typeof value === 'function' ? identityOf(value) : value;
  });
}
