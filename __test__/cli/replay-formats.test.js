const { FORMATS, PREFIXES } = require('../../dist/cli/replay/formats/table');
const { read: readPage } = require('../docs/pages');
const { command } = require('./command');
const { accessLine, read, reading, START } = require('./replay');

const iso = (second) => `2024-03-05T13:00:0${second}.000000Z`;
const CLIENTS = ['192.0.2.1', '2001:db8::7'];
const REQUESTS = [
  [0, '192.0.2.1', 1],
  [1, '2001:db8::/56', 1],
];
const json = JSON.stringify;

const LINES = {
  Combined: (client, second) => accessLine(client, '', second),
  'nginx behind a balancer': (client, second) => accessLine('10.1.0.9', ` "${client}, 10.1.0.2"`, second),
  'a forwarded list first': (client, second) => accessLine(`${client}, 203.0.113.4, 10.1.0.2`, '', second),
  'ingress-nginx': (client, second) =>
    accessLine(client, ` 81 0.002 [web-80] [] 10.1.0.${second}:80 5 0.002 200 f3a9`, second),
  "Traefik's text": (client, second) =>
    accessLine(client, ' 7 "web@docker" "http://10.1.0.3:80" 2ms', second),
  ALB: (client, second) =>
    `h2 ${iso(second)} app/web/5d ${client}:5121 - -1 -1 -1 503 - 34 366 "GET https://a.test:443/a?b HTTP/2.0" "curl" - -`,
  ELB: (client, second) =>
    `${iso(second)} web ${client}:5121 10.1.0.3:80 0.00007 0.001 0.00005 200 200 0 29 "GET http://a.test:80/a HTTP/1.1"`,
  Envoy: (client, second) =>
    `[${iso(second)}] "GET /a HTTP/2" 200 - 0 5 9 - "${client},10.1.0.2" "curl" "c1" "a.test" "10.1.0.3:80"`,
  Istio: (client, second) =>
    `[${iso(second)}] "GET /a HTTP/1.1" 200 - via_upstream - "-" 0 5 4 4 "-" "curl" "c1" "a.test" "10.1.0.3:80" ` +
    `inbound|80|| 127.0.0.6:419 10.1.0.3:80 ${client}:5121 - default`,
  HAProxy: (client, second) =>
    `${client}:5121 [05/Mar/2024:13:00:0${second}.000] in~ web/<NOSRV> 0/-1/-1/-1/0 503 212 - - SC-- 1/1/0/0/0 0/0 "GET /a HTTP/1.1"`,
  'HAProxy with captured headers': (client, second) =>
    `10.1.0.2:5121 [05/Mar/2024:13:00:0${second}.000] in web/a 0/0/1/2/3 200 5 - - ---- 1/1/0/0/0 0/0 ` +
    `{${second ? '' : 'a.test'}|${client}} {text/html} "GET /a HTTP/1.1"`,
  Caddy: (client, second) =>
    json({
      ts: START / 1000 + second,
      msg: 'handled request',
      request: { remote_ip: '10.1.0.2', method: 'GET', uri: '/a', headers: { 'X-Forwarded-For': [client] } },
      status: 200,
    }),
  "Caddy's console": (client, second) =>
    `2024/03/05 13:00:0${second}.000\t\x1b[34mINFO\x1b[0m\thttp.log.access.log0\thandled request\t` +
    json({ request: { remote_ip: client, method: 'GET' }, status: 200 }),
  "Traefik's JSON": (client, second) =>
    json({
      ClientAddr: '10.1.0.2:5121',
      ClientHost: client,
      DownstreamStatus: 200,
      RequestCount: 41 + second,
      RequestMethod: 'GET',
      StartUTC: iso(second),
      time: iso(second),
    }),
  "nginx's JSON": (client, second) =>
    json({
      time_iso8601: iso(second),
      remote_addr: '10.1.0.2',
      request: 'GET /a HTTP/1.1',
      status: '200',
      http_x_forwarded_for: client,
    }),
  logfmt: (client, second) =>
    `ts=${iso(second)} msg="a \\"b\\" ip=1.1.1.1" method=GET status=200 ip=${client}`,
};

const docker = (line) => json({ log: `${line}\n`, stream: 'stdout', time: iso(9) });
const WRAPPERS = {
  nothing: (line) => line,
  "Docker's json-file": docker,
  CRI: (line) => `${iso(9)} stdout F ${line}`,
  'docker compose logs': (line) => `web-1  | ${line}`,
  'docker compose logs -t, in colour': (line) => `\x1b[36mweb-1  | \x1b[0m${iso(9)} ${line}`,
  'kubectl logs --prefix': (line) => `[pod/web-7d9/web] ${line}`,
  pm2: (line) => `0|web      | 2024-03-05T13:00:09: ${line}`,
  syslog: (line) => `Mar  5 13:00:09 edge web[41]: ${line}`,
  'RFC 5424 syslog': (line) => `<134>1 ${iso(9)} edge web 41 - - ${line}`,
  'a timestamp': (line) => `${iso(9)} ${line}`,
  'aws logs tail': (line) => `${iso(9)} ecs/web/4f ${line}`,
  'syslog round Docker': (line) => `${iso(9)} edge shipper: ${docker(line)}`,
};

describe.each(Object.entries(WRAPPERS))('inside %s', (_, wrap) => {
  test.each(Object.entries(LINES))('%s', async (_, lineOf) => {
    expect(await read(CLIENTS.map(lineOf).map(wrap).join('\n'))).toEqual(REQUESTS);
  });

  test('W3C', async () => {
    const lines = [
      '#Fields: date time c-ip',
      ...CLIENTS.map((client, at) => `2024-03-05 13:00:0${at} ${client}`),
    ];
    expect(await read(lines.map(wrap).join('\n'))).toEqual(REQUESTS);
  });
});

test.each(['Combined', 'ALB', 'ELB', 'Envoy', 'HAProxy'])('%s has a method and a path', async (name) => {
  expect(await read(LINES[name]('192.0.2.1', 0), { id: ['method,path'] })).toEqual([[0, 'GET | /a', 1]]);
});

test.each([
  ['winston', (line) => json({ level: 'info', message: line, timestamp: iso(9) }), ''],
  ['an export', (line) => `${iso(9)},"${line.replaceAll('"', '""')}"`, '@timestamp,@message\n'],
])('a line may be the message of %s', async (_, wrap, header) => {
  expect(await read(header + CLIENTS.map(LINES.Combined).map(wrap).join('\n'))).toEqual(REQUESTS);
});

test.each([json({ ip: '192.0.2.1' }), '192.0.2.1 - GET /a HTTP/1.1 200 5 - 1.2 ms'])(
  "a line with no time takes its wrapper's: %s",
  async (line) => expect(await read(docker(line))).toEqual([[9, '192.0.2.1', 1]]),
);

test('of two wrappers, the inner one gives the time', async () => {
  const line = `${iso(9)} stdout F ${iso(1)} ${json({ ip: '192.0.2.1' })}`;
  expect(await read(line)).toEqual([[1, '192.0.2.1', 1]]);
});

test.each([{}, { id: ['address'] }])("a container's other output is not a request (%j)", async (options) => {
  const lines = [...Array(200).fill('worker ready'), ...CLIENTS.map(LINES.Combined)];
  expect(await read(lines.map(docker).join('\n'), options)).toMatchObject({
    requests: REQUESTS,
    skipped: 200,
  });
});

test("Heroku's router is read, and not the app behind it", async () => {
  const lines = CLIENTS.flatMap((client, second) => [
    `${iso(second)} app[web.1]: ${accessLine('10.1.0.2')}`,
    `${iso(second)} app[web.1]: method=GET path=/a status=200`,
    `${iso(second)} heroku[router]: at=error code=H12 desc="Request timeout" method=GET path="/a" fwd="${client},203.0.113.4" status=503`,
  ]);
  expect(await reading(lines.join('\n'))).toMatchObject({ requests: REQUESTS, id: ['fwd'], warnings: [] });
});

describe('W3C', () => {
  test.each([1, 1500])('#Fields may change after %d lines', async (count) => {
    const content =
      `#Version: 1.0\n#Fields: date time s-ip c-ip\n${'2024-03-05 13:00:00 10.1.0.3 192.0.2.1\n'.repeat(count)}` +
      '#Date: 2024-03-05 13:00:01\n#Fields: c-ip time date X-Forwarded-For\n' +
      '10.1.0.2 13:00:01 2024-03-05 2001:db8::7,+10.1.0.4\n';
    expect(await read(content)).toEqual([...Array(count).fill(REQUESTS[0]), REQUESTS[1]]);
  });

  test('tabs separate values that hold spaces, and a short line is skipped', async () => {
    const content =
      '#Fields: date time agent c-ip\n2024-03-05\t13:00:00\ta b\t192.0.2.1\n2024-03-05\t13:00:01';
    expect(await read(content)).toMatchObject({
      requests: [REQUESTS[0]],
      reason: 'it has 2 values for 4 fields',
    });
  });
});

test.each([
  ['its help', async () => (await command(['replay', '--help'])).stdout],
  ['its manual', () => readPage('docs/reference/replay.md')],
])('%s lists every format', async (_, textOf) => {
  const text = await textOf();
  expect([...FORMATS, ...PREFIXES].filter(({ name }) => !text.includes(name))).toEqual([]);
});

describe('--pattern', () => {
  const replay = (pattern) =>
    command(['replay', '-l', '1/min', '--json', '--pattern', pattern], {
      input: [0, 1].map((second) => `web-1 | ${iso(second)} ~ 192.0.2.1 asked`).join('\n'),
    });

  test('reads another format', async () => {
    const { stdout } = await replay(String.raw`^(?<time>\S+) ~ (?<address>\S+)`);
    expect(JSON.parse(stdout).topDenied).toMatchObject([{ id: '192.0.2.1', requests: 2 }]);
  });

  test.each([
    ['(\\S+)', 2, 'Name its columns'],
    ['(?<time>', 2, 'Invalid regular expression'],
    ['^(?<time>x)', 1, 'matches no line'],
  ])('%s is refused', async (pattern, code, cause) => {
    expect(await replay(pattern)).toMatchObject({ code, stderr: expect.stringContaining(cause) });
  });
});
