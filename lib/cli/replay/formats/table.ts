// Every format of line that replay reads, and everything that may be wrapped round one.

import { type Format, IN_QUOTES } from './format';
import { jsonLines } from './json-lines';
import { logfmt } from './logfmt';
import { patternFormat } from './pattern';
import { w3c } from './w3c';

export interface LineFormat {
  readonly name: string;
  /** For the help. */
  readonly writtenBy: string;
  open(sample: readonly string[]): Format;
}

const { raw } = String;
const HOPS = raw`[^\s,"()]+(?:, ?[^\s,"()]+){0,30}`;
const ISO_TIME = raw`\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z| ?[+-]\d\d:?\d\d)?`;
const quotedAs = (name: string) => `"(?<${name}>${IN_QUOTES})"`;

/** Each named group is a column. `patternFormat` makes more of `request`, `hops` and `extras`. */
export function row(name: string, writtenBy: string, ...parts: string[]): LineFormat {
  const pattern = new RegExp(parts.join(''), 's');
  return { name, writtenBy, open: (sample) => patternFormat(name, pattern, sample) };
}

export const FORMATS: readonly LineFormat[] = [
  row(
    'access log',
    'Common and Combined: nginx, Apache, Traefik, morgan',
    raw`^(?:"?(?<host>${HOPS})"? (?!- ))?["(]?(?=[^\s.:]*[.:]|localhost|unknown|-[ ,])(?<hops>${HOPS})[")]?`,
    // A user's name may hold spaces, unless there is an ident before it.
    raw` (?:["(]?-[")]?|\S+(?= \S+ \[)) (?<user>""|[^"]*?) \[(?<time>\d[^\]]{9,40})\] ${quotedAs('request')}`,
    raw` (?<status>\d{3}|-) (?<bytes>\d+|-)(?: ${quotedAs('referer')} ${quotedAs('agent')})?(?<extras>.*)`,
  ),
  row(
    'AWS load balancer log',
    'Application and Classic Load Balancers',
    raw`^(?:[a-z2]+ )?(?<time>${ISO_TIME}) (?<balancer>\S+) (?<address>\S+):\d+ (?<target>\S+)(?: -?[\d.]+){3}`,
    raw` (?<status>\d+|-) \S+ \d+ (?<bytes>\d+) ${quotedAs('request')}(?: ${quotedAs('agent')})?`,
  ),
  row(
    'Envoy log',
    'Envoy, Istio',
    raw`^\[(?<time>${ISO_TIME})\] "(?<request>[A-Z]${IN_QUOTES})" (?<status>\d+) \S+(?:(?: \S+){1,2} "[^"]*")?`,
    raw` \d+ (?<bytes>\d+) \S+ \S+ ${quotedAs('forwarded')} ${quotedAs('agent')} "[^"]*" ${quotedAs('host')}`,
    raw`(?: "[^"]*" \S+ \S+ \S+ (?<address>\S+):\d+)?`,
  ),
  row(
    'HAProxy log',
    'HAProxy with option httplog',
    raw`^(?<address>\S+):\d+ \[(?<time>\d[^\]]{9,40})\] (?<frontend>\S+) (?<backend>\S+) (?:[-+]?\d+/){4}\+?\d+`,
    raw` (?<status>-?\d+) \+?(?<bytes>\d+)(?: \S+){5}(?: \{(?<extras>[^}]*)\})?(?: \{[^}]*\})? "(?<request>[^"]*)`,
  ),
  row(
    'short morgan log',
    "morgan's dev, short and tiny, behind a timestamp",
    raw`^(?:(?<address>\S+) (?<user>\S+) )?(?<request>[A-Z]+ /\S*)(?: HTTP/\S+)? (?<status>\d{3}|-) (?:\S+ - )?\S+ ms`,
  ),
  { name: 'W3C log', writtenBy: 'IIS, CloudFront and others with a #Fields line', open: w3c },
  { name: 'JSON Lines', writtenBy: 'pino-http, Fastify, Caddy, Traefik, or any objects', open: jsonLines },
  { name: 'logfmt', writtenBy: "Heroku's router, or any key=value pairs", open: logfmt },
];

/** What follows a prefix is its `message`. Where two fit as well, the earlier one is taken. */
export const PREFIXES: readonly LineFormat[] = [
  row(
    'container name',
    'docker compose logs, pm2 logs',
    raw`^(?:\d+\|)?(?<container>[\w.@-]+) *\| (?<message>.*)`,
  ),
  row('pod name', 'kubectl logs --prefix', raw`^\[pod/(?<pod>[^/]+)/(?<container>[^\]]+)\] (?<message>.*)`),
  row(
    'CRI',
    "Kubernetes' log files",
    raw`^(?<logged>${ISO_TIME}) (?<stream>stdout|stderr) [FP] (?<message>.*)`,
  ),
  row(
    'syslog',
    'rsyslog, journalctl, heroku logs',
    raw`^(?:<\d+>)?(?:(?:[A-Z][a-z]{2} +\d+ [\d:.]+|(?<logged>${ISO_TIME})) (?:\S+ )?)?`,
    raw`(?<program>[\w./-]+)(?:\[[^\]]*\])?: (?<message>.*)`,
  ),
  row(
    'RFC 5424 syslog',
    'rsyslog, log drains',
    raw`^(?:\d+ )?<\d+>1 (?<logged>\S+) \S+ (?<program>\S+) \S+ \S+ (?:(?:-|(?:\[[^\]]*\])+) )?(?<message>.*)`,
  ),
  row(
    'zap console',
    "Caddy's console format",
    raw`^(?<logged>${ISO_TIME}|\d[\d.e+]+)\t(?<level>[A-Za-z]+)\t(?:[^\t]*\t){0,2}(?<event>[^\t]*)\t(?<message>\{.*)`,
  ),
  row(
    'timestamp',
    'docker logs -t, kubectl logs --timestamps',
    raw`^\[?(?<logged>${ISO_TIME})\]?:?\s(?<message>.*)`,
  ),
  row(
    'timestamp and label',
    'aws logs tail, or a level after the time',
    raw`^\[?(?<logged>${ISO_TIME})\]?\s+(?<label>[^\s=,{]+)\s(?<message>.*)`,
  ),
];
