const { addCondition } = require('../../dist/cli/replay/where');
const { command } = require('./command');
const { accessLine, jsonLines, read, reading, START } = require('./replay');

const CLIENTS = ['192.0.2.1', '192.0.2.2'];
const where = (...texts) => ({ where: texts.flatMap((text) => addCondition(text)) });

function logOf(linesOf) {
  const req = (remoteAddress, id) => ({ id, method: ['GET', 'POST'][id], remoteAddress });
  const lines = [{ msg: 'listening' }, ...CLIENTS.map(req).flatMap(linesOf)];
  return jsonLines(lines.map((line) => ({ level: 30, time: START, ...line })));
}

const res = { statusCode: 500 };
const LOGS = {
  'pino-http': logOf((req) => [
    { req, user: 'ada', msg: 'found the user' },
    { req, res, responseTime: 0, msg: req.id ? 'request errored' : 'request completed' },
  ]),
  Fastify: logOf(({ id, ...req }) => [
    { reqId: id, req, msg: 'incoming request' },
    { reqId: id, req, res, msg: 'it broke' },
    { reqId: id, res, responseTime: 4, msg: 'request completed' },
  ]),
  Caddy: logOf((request) => [
    { request, status: 502, msg: 'connection refused' },
    { request, status: 502, msg: 'handled request' },
  ]),
  "Caddy's console": CLIENTS.flatMap((ip) =>
    ['http.log.error\tconnection refused', 'http.log.access\thandled request'].map(
      (text) =>
        `1.7096436001234567e+09\terror\t${text}\t${JSON.stringify({ request: { remote_ip: ip, method: 'GET' }, status: 502 })}`,
    ),
  ).join('\n'),
  'another logger': logOf(({ method, remoteAddress: ip }) => [
    { method, ip, msg: 'start' },
    { method, ip, status: 200, msg: `${method} took 4 ms` },
  ]),
};

test.each(Object.entries(LOGS))('each request that %s logs counts once', async (_, log) => {
  expect(await reading(log)).toMatchObject({ ids: CLIENTS, skipped: 0, warnings: [] });
});

test.each([
  ['only errors have a status', [{ msg: 'in' }, { msg: 'in' }, { msg: 'in', err: { status: 500 } }]],
  ['one was cut off', [{ status: 200 }, { status: 200 }, { status: 200 }, { status: null }]],
])('every line is a request where %s', async (_, lines) => {
  const log = jsonLines(lines.map((line) => ({ time: START, method: 'GET', ...line })));
  expect(await read(log)).toHaveLength(lines.length);
});

test('a no-break space does not hide a request', async () => {
  expect((await reading(LOGS.Fastify.replace('incoming ', 'incoming\xa0'))).ids).toEqual(CLIENTS);
});

test('the report says which lines it left out', async () => {
  const { stdout } = await command(['replay', '-l', '1/s'], { input: LOGS.Fastify });
  expect(stdout).toContain('Left out 5 lines. Requests are the lines with msg="incoming request"');
});

test("an id that only the app's own lines have is still found", async () => {
  expect((await reading(LOGS['pino-http'], { id: ['user'] })).ids).toEqual(['ada', 'ada']);
});

describe('where it cannot tell', () => {
  const input = logOf(({ remoteAddress: ip }) => [
    { ip, msg: 'asked' },
    { ip, msg: 'answered' },
  ]);
  const replay = (...args) => command(['replay', '-l', '1/s', ...args], { input });

  test('it says so first, and on standard error under --json', async () => {
    expect((await replay()).stdout).toMatch(/^Cannot tell which lines are requests.*--where msg="asked"/);
    expect((await replay('--json')).stderr).toContain('Cannot tell');
  });

  test.each(['INFO', '\x1b[34mINFO\x1b[0m'])(
    'it says so of a log that looks like a table (%j)',
    async (level) => {
      const { warnings } = await reading(
        `2024-03-05 13:00:00 | ${level} | up\n2024-03-05 13:00:01 | WARN | slow`,
      );
      expect(warnings).toEqual([expect.stringContaining('Cannot tell')]);
    },
  );

  test('--where settles it', async () => {
    const { stdout, stderr } = await replay('--where', 'msg=asked', '--json');
    expect([JSON.parse(stdout).requests, stderr]).toEqual([2, '']);
  });

  test.each([
    ['msg=other', 1, 'that --where does not pick'],
    ['msg', 2, 'a column and a value'],
  ])('--where %s fails', async (condition, code, cause) => {
    expect(await replay('--where', condition)).toMatchObject({
      code,
      stderr: expect.stringContaining(cause),
    });
  });
});

test.each([
  [['req.method=POST'], [CLIENTS[1]]],
  [['req.method=POST', 'req.method=GET'], CLIENTS],
  [['req.method=POST', 'req.id=0'], []],
  [['msg=found the user'], CLIENTS],
])('--where %j', async (conditions, ids) => {
  expect((await reading(LOGS['pino-http'], where(...conditions))).ids).toEqual(ids);
});

describe('containers', () => {
  const logOfContainers = (...names) => names.map((name) => `${name} | ${accessLine(CLIENTS[0])}`).join('\n');

  test('replicas count together, and different services get a warning', async () => {
    expect(await reading(logOfContainers('web-1', 'web-2'))).toMatchObject({
      ids: { length: 2 },
      warnings: [],
    });
    expect((await reading(logOfContainers('edge-1', 'web-1'))).warnings).toEqual([
      expect.stringContaining('--where container="edge-1"'),
    ]);
  });

  test('--where picks one, whatever its format', async () => {
    const log = `${logOfContainers('edge-1', 'edge-1')}\nweb-1 | {"time":${START},"ip":"${CLIENTS[1]}"}`;
    expect(await read(log, where('container=web-1'))).toEqual([[0, CLIENTS[1], 1]]);
  });
});

describe('totals', () => {
  const at = (minute) => START / 1000 + 60 * minute;
  const table = `start_time,end_time,num_model_requests,tokens\n${at(0)},${at(1)},3.0,10\n${at(1)},${at(2)},0,0\n${at(2)},${at(3)},1,5`;
  const warnings = [expect.stringContaining('totals for 1 min')];

  test('requests and costs are spread over their period', async () => {
    const requests = [
      [0, '', 4],
      [20, '', 3],
      [40, '', 3],
      [120, '', 5],
    ];
    expect(await reading(table, { cost: ['tokens'] })).toMatchObject({ requests, warnings });
  });

  test.each([
    ['one column of times', `time,requests\n${at(0)},2\n${at(1)},2`],
    ['objects', jsonLines([0, 1].map((minute) => ({ time: at(minute), count: 2 })))],
  ])('they are found in %s', async (_, content) => {
    expect(await reading(content)).toMatchObject({
      requests: [0, 30, 60, 90].map((time) => [time, '', 1]),
      warnings,
    });
  });

  test.each([
    ['have no count', table.replace('num_model_requests', 'images'), {}],
    ['have their count as the cost', table, { cost: ['num_model_requests'] }],
  ])('rows that %s stay whole', async (_, content, options) => {
    expect(await reading(content, options)).toMatchObject({ requests: { length: 3 }, warnings });
  });

  test.each([
    `time,count\n${at(0)},5\n${at(0) + 7},5`,
    `time,ClientPort,RequestCount\n${at(0)},5121,41\n${at(0) + 7},5122,42`,
    `time,request_id,requests\n${at(0)},a,41\n${at(0) + 7},b,42`,
    `time,start,end\n${at(0)},${at(0)},${at(0) + 2}\n${at(1)},${at(1) + 7},${at(2) + 7}`,
  ])('single requests are not totals: %j', async (content) => {
    expect(await reading(content)).toMatchObject({ requests: { length: 2 }, totals: null });
  });

  test('one row can be a total', async () => {
    expect(await reading(`time,requests\n${at(1)},2`)).toMatchObject({ requests: { length: 2 }, warnings });
  });

  test('too many are refused', () =>
    expect(read(table.replace('3.0', '20000001'))).rejects.toThrow('more than 20,000,000 requests'));
});
