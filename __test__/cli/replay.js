// Reads text as `replay` does.

const { readTraffic } = require('../../dist/cli/replay/read');
const { saved } = require('./command');

const START = Date.UTC(2024, 2, 5, 13);

/** The requests as `[seconds, id, cost]`, how the file was understood, and what was skipped. */
async function reading(content, options = {}) {
  const { traffic, inputs, ...skips } = await readTraffic([saved(content)], options);
  const [requestsOf, requests] = [traffic.sort(), []];
  for (let id = 0; id < traffic.ids.count; id++) {
    for (const at of requestsOf(id)) {
      requests[at] = [(traffic.times[at] - START) / 1000, traffic.ids.textOf(id), traffic.costOf(at)];
    }
  }
  return { requests, ids: requests.map(([, id]) => id), ...inputs[0], ...skips };
}

/** Only the requests, unless a line was skipped. */
async function read(content, options) {
  const { requests, skipped, firstSkipped } = await reading(content, options);
  return skipped === 0
    ? requests
    : { requests, skipped, line: firstSkipped.line, reason: firstSkipped.reason };
}

const accessLine = (start, end = '', second = 0) =>
  `${start} - - [05/Mar/2024:13:00:0${second} +0000] "GET /a?b HTTP/1.1" 200 5 "-" "curl/8.5"${end}`;

const jsonLines = (objects) => objects.map((object) => JSON.stringify(object)).join('\n');

module.exports = { accessLine, jsonLines, read, reading, START };
