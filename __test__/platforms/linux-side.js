// Runs Redis and OpenSSL for tests on Windows, from the Linux beside it: the host of Wine, or WSL.
// It prints its port and a secret, and ends with its stdin. `support/linux-side.js` is the client.
//
// A connection is one process. Each line to it is JSON: first what to run, and then signals.

const { spawn } = require('node:child_process');
const { randomUUID } = require('node:crypto');
const net = require('node:net');
const { createInterface } = require('node:readline');

const PROGRAMS = ['redis-server', 'openssl'];
const secret = randomUUID();
const children = new Set();

async function serve(socket) {
  const send = (message) => socket.write(`${JSON.stringify(message)}\n`);
  let child;
  socket.on('error', () => {}).on('close', () => child?.kill('SIGKILL'));
  for await (const line of createInterface(socket)) {
    const order = JSON.parse(line);
    if (child) {
      child.kill(order.signal);
      send({ event: 'signalled' });
      continue;
    }
    if (order.secret !== secret || !PROGRAMS.includes(order.program)) throw new Error('Refused');
    child = spawn(order.program, order.args, { cwd: order.cwd });
    children.add(child);
    child.on('error', (error) => send({ event: 'stderr', text: error.message }));
    for (const event of ['stdout', 'stderr'])
      child[event].setEncoding('utf8').on('data', (text) => send({ event, text }));
    child.on('close', (code, signal) => {
      children.delete(child);
      send({ event: 'close', code, signal });
    });
  }
}

const server = net.createServer({ noDelay: true }, (socket) => serve(socket).catch(() => socket.destroy()));
server.listen(0, '127.0.0.1', () => console.log(server.address().port, secret));

process.stdin.resume().on('end', () => {
  for (const child of children) child.kill('SIGKILL');
  process.exit();
});
