const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { pipeline } = require('node:stream/promises');
const { inTurns, printTable, spread, trial, typical } = require('../rounds');

const MILLION = 1_000_000;
const START = Date.UTC(2024, 2, 5);
const BATCH = 10_000;

const scrambled = (index) => Math.imul(index ^ (index >>> 11), 0x9e3779b1) >>> 0;
/** 200 requests a second, each logged up to 2 s out of order. */
const timeOf = (index) => new Date(START + 5 * index + (scrambled(index) % 2000)).toISOString();
/** Ten clients send a fifth of the requests. There is one other for every two lines. */
const clientOf = (index) => (index % 5 === 0 ? scrambled(index) % 10 : 10 + Math.floor((index * 5) / 8));
const uuidOf = (client) =>
  `${scrambled(client).toString(16).padStart(8, '0')}-58cc-4372-a567-${`${client}`.padStart(12, '0')}`;

function addressOf(client) {
  const [a, b, c] = [client >>> 16, (client >>> 8) & 255, client & 255];
  return client % 10 === 9
    ? `2001:db8:${(client >>> 8).toString(16)}:${c.toString(16)}00::1`
    : `10.${a}.${b}.${c}`;
}

const combinedLine = (index, address = addressOf(clientOf(index))) =>
  `${address} - - [05/Mar/2024:${timeOf(index).slice(11, 19)} +0000] ` +
  `"GET /api/items/${index} HTTP/1.1" 200 512 "-" "Mozilla/5.0 (X11; Linux x86_64) Gecko/20100101 Firefox/124.0"`;

const FORMATS = {
  'Combined log': { args: ['--limit', '100/min'], line: combinedLine },
  'Combined log behind a proxy': {
    args: ['--limit', '100/min'],
    line: (index) => `${combinedLine(index, '172.16.0.2')} "${addressOf(clientOf(index))}"`,
  },
  'Combined log in Docker': {
    args: ['--limit', '100/min'],
    line: (index) =>
      JSON.stringify({ log: `${combinedLine(index)}\n`, stream: 'stdout', time: timeOf(index) }),
  },
  'JSON Lines': {
    args: ['--limit', '100/min', '--id', 'req.key'],
    line: (index) =>
      JSON.stringify({
        level: 30,
        time: timeOf(index),
        req: { method: 'GET', key: uuidOf(clientOf(index)) },
      }),
  },
  CSV: {
    args: ['--limit', '100k/min', '--id', 'key', '--cost', 'tokens'],
    header: 'time,key,tokens\n',
    line: (index) => `${timeOf(index)},${uuidOf(clientOf(index))},${scrambled(index) % 2000}`,
  },
};

function* textOf({ header = '', line }, lines) {
  yield header;
  for (let from = 0; from < lines; from += BATCH) {
    yield Array.from({ length: BATCH }, (_, offset) => `${line(from + offset)}\n`).join('');
  }
}

async function measure(folder, names, lines, rounds) {
  const fileOf = (name) => path.join(folder, name);
  for (const name of names) await pipeline(textOf(FORMATS[name], lines), fs.createWriteStream(fileOf(name)));
  const count = lines.toLocaleString('en');
  const results = await inTurns(`Replay of ${count} lines`, rounds, names, (name) =>
    trial('replay', { file: fileOf(name), lines, args: FORMATS[name].args }),
  );
  return Object.entries(results).map(([name, { rate, seconds, cpuSeconds, megabytes }]) => [
    name,
    count,
    spread(rate),
    ...[seconds, cpuSeconds, megabytes].map(typical),
  ]);
}

module.exports = async ({ rounds }) => {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'sliding-limiter-replay-'));
  try {
    const rows = [
      ...(await measure(folder, Object.keys(FORMATS), MILLION, rounds)),
      ...(await measure(folder, ['CSV'], 10 * MILLION, 1)),
    ];
    const head = ['Input', 'Lines', 'Lines a second', 'Seconds', 'CPU, s', 'Peak memory, MB'];
    printTable('Replay, with half as many ids as lines', head, rows);
  } finally {
    fs.rmSync(folder, { recursive: true });
  }
};
