const path = require('node:path');
const { Readable } = require('node:stream');
const { gzipSync } = require('node:zlib');
const { readTraffic } = require('../../dist/cli/replay/read');
const { command, saved, startCommand } = require('./command');
const { read, START } = require('./replay');

describe('CSV', () => {
  const clean = 'time,user,input tokens\n2024-03-05 13:00:00,ada,5\n2024-03-05 13:00:01,José,7\n';
  const requests = [
    [0, 'ada', 5],
    [1, 'José', 7],
  ];
  const options = { id: ['user'], cost: ['input tokens'] };

  test.each(
    Object.entries({
      clean,
      gzipped: gzipSync(clean),
      semicolons: clean.replaceAll(',', ';').replace(';5', ';5,0'),
      tabs: clean.replaceAll(',', '\t'),
      bars: clean.replaceAll(',', ' | '),
      'a byte order mark and quotes': `\ufeff${clean.replace(/[^,\n]+/g, '"$&"')}`,
      'spaces before quotes': clean.replace(/[^,\n]+/g, '"$&"').replaceAll(',', ', '),
      CRLF: clean.replaceAll('\n', '\r\n'),
      CR: clean.replaceAll('\n', '\r'),
      'no last line end': clean.trimEnd(),
      'empty rows': `\n${clean.replaceAll('\n', '\n,,\n\n')}`,
      'a title': `Usage, by user, March\nExported,2024-03-06 09:00,\nDate,\n\n${clean}`,
      'header case': clean.replace('time,user,input tokens', 'Time,USER, Input_Tokens'),
      'an unusual name for the time': `Usage,,\n${clean.replace('time', 'Zeitpunkt')}`,
      'a second column of times': clean.replace('time', 'ended,time').replaceAll('\n2', '\n1709650000,2'),
      'date and time apart': clean.replace('time', 'date,time').replaceAll(' 13', ',13'),
      'epoch times': clean.replace(/2024.*:0(\d)/g, (_, second) => START / 1000 + Number(second)),
      'a repeated header': clean.replace(',5\n', ',5\ntime,user,input tokens\n'),
      'a cell of several lines': clean.replace('tokens', 'tokens,note').replace(',5', ',5,"a\n\n""b"",\nc"'),
    }),
  )('with %s', async (_, content) => expect(await read(content, options)).toEqual(requests));

  test('without a header, columns have numbers', async () => {
    expect(await read(clean.replace(/.*\n/, ''), { id: ['2'], cost: ['3'] })).toEqual(requests);
  });

  test.each([{}, { time: ['1,2'] }])('without a header, date and time may be apart (%j)', async (time) => {
    const content = clean.replace(/.*\n/, '').replaceAll(' 13', ',13');
    expect(await read(content, { id: ['3'], cost: ['4'], ...time })).toEqual(requests);
  });

  test('a header alone is no requests', async () => expect(await read('start,end\n')).toEqual([]));

  test('without options it is one id, and several costs are added', async () => {
    expect(await read('ts,a,b\n1709643600,2,3')).toEqual([[0, '', 1]]);
    expect(await read('ts,a,b\n1709643600,2,3', { cost: ['a,b'] })).toEqual([[0, '', 5]]);
  });

  test.each([
    ['2024-03-05 13:00:00,"bob,1', 'never closed'],
    ['2024-03-05 13:00:00,"bob"x,1', 'quotes do not match'],
    ['2024-03-05 13:00:00,bob,1,234', '4 cells for 3 columns'],
    ['2024-03-05 13:00:00,,1', 'no "user"'],
    ['2024-03-05 13:00:00,bob', 'no "input tokens"'],
    ['2024-03-05 13:00:00,bob,1000000000001', 'over 10^12'],
    ['2024-03-05 13:00:00,Jos\ufffd,1', 'not UTF-8'],
    ['Total,,12', 'not a date'],
  ])('%s costs one line', async (line, cause) => {
    const content = clean.replace('\n', `\n${line}\n`).replace('José', '"José"');
    const reason = expect.stringContaining(cause);
    expect(await read(content, options)).toEqual({ requests, skipped: 1, line: 2, reason });
  });

  test('cells of several lines survive the edges of batches', async () => {
    const result = await read(`time,user\n${'1709643600,"a\n\nb"\n'.repeat(1500)}bad`, { id: ['user'] });
    expect(result).toMatchObject({ requests: Array(1500).fill([0, 'a\n\nb', 1]), skipped: 1, line: 4502 });
  });

  test('characters and line ends survive the edges of chunks', async () => {
    const result = await read(`time,user\r\n${'1709643600,€€€€€€\r\n'.repeat(70_000)}bad`, { id: ['user'] });
    expect([result.requests.length, result.skipped, result.line]).toEqual([70_000, 1, 70_002]);
  });
});

describe('access logs', () => {
  const rest = '[05/Mar/2024:14:00:00 +0100] "GET /a?b=\\"c\\" HTTP/1.1" 200';

  test.each([
    [`1.2.3.4 - - ${rest} -`, '1.2.3.4'],
    [`1.2.3.4 ident ada ${rest} 5 "-" "say \\"hi\\"" 0.003`, '1.2.3.4'],
    [`1.2.3.4 - j.r. doe ${rest} 5`, '1.2.3.4'],
    [`example.com:443 1.2.3.4 - - ${rest} 5 "-" "curl"`, '1.2.3.4'],
    [`10.0.0.1:80 ::ffff:1.2.3.4 - ada ${rest} 5`, '1.2.3.4'],
    [`2001:db8:0:1ff::9 - - ${rest} 5`, '2001:db8:0:100::/56'],
    ['client.example - "" [05/Mar/2024:13:00:00 +0000] "\\x16\\x03" 400 0', 'client.example'],
  ])('%s', async (line, id) => expect(await read(line)).toEqual([[0, id, 1]]));

  test('other fields can be the id and the cost', async () => {
    const line = `example.com 1.2.3.4 - ada ${rest} 5 "-" "curl"`;
    expect(await read(line, { id: ['host,user', 'method,path,agent'], cost: ['bytes'] })).toEqual([
      [0, 'example.com | ada | GET | /a | curl', 5],
    ]);
  });
});

test('JSON Lines has nested and dotted fields, long numbers and other output', async () => {
  const lines = [
    'Server started',
    '{"time":1709643600000,"req":{"key":"a"}}',
    '{"time":"2024-03-05T13:00:01Z","req.key":"b"}',
    '{"time":1709643602,"note":"\\"1","req":{"key":9007199254740993}}',
    '{"time":1709643603,"req":null}',
  ];
  expect(await read(lines.join('\n'), { id: ['req.key'] })).toEqual({
    requests: [
      [0, 'a', 1],
      [1, 'b', 1],
      [2, '9007199254740993', 1],
    ],
    skipped: 2,
    line: 1,
    reason: 'it is not a JSON object',
  });
});

test.each([
  ['start,end\n1709643600,1709643601', {}, 'its times in "start", "end". Choose with --time'],
  ['time,bytes\n0.5,1709643600', {}, 'its times in "time", "bytes"'],
  ['user_id,n\n1709643600,1', {}, 'its times in "user_id"'],
  ['Mar 5 13:00:00 host app: GET /', {}, /known format.*--help.*--pattern/s],
  ['2024-03-05 13:00:00,123 INFO started\n2024-03-05 13:00:01,456 INFO ready', {}, 'known format'],
  ['{"log":"ready\\n","stream":"stdout","time":"2024-03-05T13:00:00Z"}', {}, 'known format'],
  ['2024/03/05 13:00:00 [error] no file, client: 192.0.2.1\n'.repeat(2), {}, 'known format'],
  ['GET /items 200 5 - 1.5 ms', {}, 'docker logs -t'],
  ['time,user\n1709643600,ada', { where: [{ column: 'key', value: 'a' }] }, 'no column "key" for --where'],
  ['{\n"time":1709643600\n}', {}, 'jq -c .'],
  ['PK\x03\x04\0\0\0\0', {}, 'unpack any archive'],
  ['user,n\nada,1', {}, 'Name one with --time. It has "user", "n"'],
  ['time,user\n1709643600,ada', { id: ['key'] }, 'no column "key" for --id. It has "time", "user"'],
  ['time,n,n\n1709643600,1,2', { cost: ['n'] }, '2 columns called "n"'],
  ['time\n\n01/02/2024 10:00', {}, /^line 3 of .*"01\/02\/2024".*--date-order/],
  ['[\n{"time":1709643600}\n]', {}, 'not JSON Lines'],
  [Buffer.from('\ufefftime\n1709643600', 'utf16le'), {}, 'is UTF-16'],
  [gzipSync('time\n1709643600\n').subarray(0, -6), {}, 'damaged or cut short'],
])('a file that cannot be used says why (%#)', (content, options, cause) =>
  expect(read(content, options)).rejects.toThrow(cause),
);

test('a folder says so', () =>
  expect(readTraffic([path.dirname(saved(''))], {})).rejects.toThrow('directory'));

describe('too much input', () => {
  const bomb = (text, copies) => Buffer.concat(Array(copies).fill(gzipSync(text.repeat(1_000_000))));

  test.each([
    ['a line', () => bomb('a', 10_000), 'line 1 of .* is longer than 1,000,000 characters'],
    ['lines', () => bomb('\n', 10_000), 'more than 20,000,000 lines'],
  ])('a gzip bomb of %s is refused', async (_, make, cause) => {
    const result = await command(['replay', saved(make()), '--limit', '1/s']);
    expect(result).toEqual({ code: 1, stdout: '', stderr: expect.stringMatching(cause) });
  });

  test('a line may be as long as the limit, and no longer', async () => {
    const withLineOf = (length) => `time,note\n1709643600,a\n${'1709643600,'.padEnd(length, 'a')}\n`;
    expect(await read(withLineOf(1_000_000))).toHaveLength(2);
    await expect(read(withLineOf(1_000_001))).rejects.toThrow(/line 3 of .* is longer/);
  });

  test('an endless line on standard input is refused', async () => {
    const started = startCommand(['replay', '--limit', '1/s']);
    new Readable({
      read() {
        this.push('a'.repeat(65_536));
      },
    }).pipe(started.child.stdin);
    expect([(await started.ended)[0], started.stderr]).toEqual([
      1,
      expect.stringContaining('is longer than'),
    ]);
  });
});
