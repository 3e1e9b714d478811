const { clientIn } = require('../../dist/cli/replay/forwarded');
const { command } = require('./command');
const { accessLine, jsonLines, reading, START } = require('./replay');

const CLIENTS = ['192.0.2.1', '192.0.2.2', '192.0.2.3'];
const logOf = (lineOf) => CLIENTS.map(lineOf).join('\n');

test.each([
  ['192.0.2.1, 203.0.113.4', '192.0.2.1'],
  ['192.168.1.5, 192.0.2.1,10.1.0.2', '192.0.2.1'],
  ['unknown, 192.0.2.1:5121', '192.0.2.1:5121'],
  ['fd00::1, [2001:db8::7]:5121', '[2001:db8::7]:5121'],
  ['172.16.0.9, ::ffff:10.1.0.2', '172.16.0.9'],
  ['192.0.2.1,%2010.1.0.2', '192.0.2.1'],
  ['by=203.0.113.4;for="[2001:db8::7]";proto=https, for=10.1.0.2', '[2001:db8::7]'],
  ['unknown', ''],
  ['13:00:00', ''],
  ['-', ''],
])('the client in %j is %j', (list, client) => expect(clientIn(list)).toBe(client));

test.each(
  Object.entries({
    'after the agent': (client) => accessLine('10.1.0.2', ` "${client}"`),
    'with a port': (client) => accessLine('10.1.0.2', ` "${client}:5121"`),
    'with no quotes': (client) => accessLine('10.1.0.2', ` ${client}, 10.1.0.4 0.003`),
    'from a CDN': (client) => accessLine('203.0.113.4', ` "${client}"`),
    'among other values': (client) => accessLine('10.1.0.2', ` "a.test" "10.1.0.3:80" 0.003 "${client}"`),
    'with a label': (client) => accessLine('10.1.0.2', ` upstream=203.0.113.4 xff="${client}"`),
    'in place of the address': (client) => accessLine(`unknown, ${client},203.0.113.4`),
    'in quotes at the start': (client) => accessLine(`"${client}, 10.1.0.2"`),
    'before the address': (client) => accessLine(`${client} 10.1.0.2`),
    'as a list before the address': (client) => accessLine(`${client}, 203.0.113.4 10.1.0.2`),
    'in brackets after the address': (client) => accessLine(`10.1.0.2 (${client}, 10.1.0.4)`),
    'after a virtual host': (client) => accessLine(`a.test:443 ${client}, 10.1.0.2`),
    'in place of the referer': (client) => accessLine('203.0.113.4').replace('"-"', `"${client}, 10.1.0.4"`),
    'in place of the agent': (client) => accessLine('10.1.0.2').replace('curl/8.5', client),
    'from a socket': (client) => accessLine('unix:', ` "${client}"`),
  }),
)('a forwarded address %s is the id', async (_, lineOf) => {
  expect(await reading(logOf(lineOf))).toMatchObject({ ids: CLIENTS, id: ['forwarded'], warnings: [] });
});

test.each([' "-"', ' "unknown"', ' "10.1.0.3:80"', ' 0.003 "203.0.113.4"', ' server="203.0.113.4"'])(
  '%s after the agent is no client',
  async (end) => {
    const log = logOf((client) => accessLine(client, end));
    expect(await reading(log)).toMatchObject({ ids: CLIENTS, id: ['address'], warnings: [] });
  },
);

test.each([
  ['10.1.0.2', '', 1200],
  ['10.1.0.2', ' 0.003', 1200],
  ['203.0.113.4', '', 20],
])('health checks from %s keep that address (%j, %d)', async (proxy, before, count) => {
  const lineOf = (client) => accessLine(proxy, `${before} "${client}"`);
  const { ids } = await reading(`${lineOf('-')}\n`.repeat(count) + logOf(lineOf));
  expect([...new Set(ids)]).toEqual([proxy, ...CLIENTS]);
});

test.each([
  ['before it', (client, at) => accessLine(`10.1.0.${at} ${client}`)],
  ['forwarded by it', (client) => accessLine(client, ' "192.168.1.5"')],
])('a public address is the client, not a private one %s', async (_, lineOf) => {
  expect(await reading(logOf(lineOf))).toMatchObject({ ids: CLIENTS, id: ['address'], warnings: [] });
});

test('a header that only a few public clients send is not believed', async () => {
  const log = logOf((client, at) => accessLine(client, at === 0 ? ' "203.0.113.4"' : ' "-"'));
  expect(await reading(log)).toMatchObject({
    ids: CLIENTS,
    warnings: [expect.stringContaining('--id forwarded')],
  });
});

test('a log of only private addresses says that they may be proxies', async () => {
  expect((await reading(accessLine('10.1.0.2'))).warnings).toEqual([
    expect.stringContaining('X-Forwarded-For'),
  ]);
});

test('so does a log in which a proxy replaced the header', async () => {
  expect((await reading(accessLine('10.1.0.2', ' "10.1.0.9"'))).warnings).toEqual([
    expect.stringContaining('pass X-Forwarded-For on'),
  ]);
});

test('one address that every client seems to forward is in doubt', async () => {
  expect((await reading(logOf((client) => accessLine(client, ' "203.0.113.4"')))).warnings).toEqual([
    expect.stringContaining('--id address'),
  ]);
});

test('an address as the odd referer is no client', async () => {
  const log = logOf((client, at) => accessLine('10.1.0.2').replace('"-"', at === 0 ? `"${client}"` : '"-"'));
  expect((await reading(log)).ids).toEqual(Array(3).fill('10.1.0.2'));
});

describe.each([
  ['after the agent', (client) => accessLine('10.1.0.2', ` "${client}"`)],
  ['first', (client) => accessLine(`${client}, 10.1.0.2`)],
])('with the list %s', (_, lineOf) => {
  test.each([
    ['address', Array(3).fill('10.1.0.2')],
    ['forwarded', CLIENTS],
    ['client,path', CLIENTS.map((client) => `${client} | /a`)],
    ['none', ['', '', '']],
  ])('--id %s', async (id, ids) => expect((await reading(logOf(lineOf), { id: [id] })).ids).toEqual(ids));

  test('the report names both fields', async () => {
    const { stdout } = await command(['replay', '-l', '1/min'], { input: logOf(lineOf) });
    expect(stdout).toMatch(/0 of 3 requests.*id from forwarded.*--id address/s);
  });
});

test.each(['x-forwarded-for', 'ips'])('a list in the field %s stands for its client', async (name) => {
  const log = jsonLines(CLIENTS.map((hop) => ({ time: START, [name]: `203.0.113.4, ${hop}` })));
  expect((await reading(log, { id: [name] })).ids).toEqual(Array(3).fill('203.0.113.4'));
});

test('other ids keep their commas', async () => {
  expect((await reading(jsonLines([{ time: START, user: 'Doe, J' }]), { id: ['user'] })).ids).toEqual([
    'Doe, J',
  ]);
});

test('objects that are not about HTTP stay one id, and the report offers the address', async () => {
  const input = jsonLines(CLIENTS.map((ip) => ({ time: START, ip })));
  expect((await command(['replay', '-l', '1/min'], { input })).stdout).toMatch(/2 of 3 requests.*--id ip/s);
});
