const childProcess = require('node:child_process');
const { once } = require('node:events');
const net = require('node:net');
const { stopLater } = require('./cleanup');
const { root, until } = require('./util');

const CLUSTER_BUS_OFFSET = 10_000;
const handedOut = new Set();
let ports = { first: 12_000, count: CLUSTER_BUS_OFFSET };

/** For a long run: ports that no test takes while one of its servers is down, with their cluster buses. */
function keepPortsApart() {
  ports = { first: 1100, count: 900 };
}

function isFree(port) {
  return new Promise((resolve) => {
    const probe = net.createServer().on('error', () => resolve(false));
    probe.listen(port, '127.0.0.1', () => probe.close(() => resolve(true)));
  });
}

/** Below the ephemeral range, so that no outgoing connection takes it while a server is down. */
async function freePort() {
  for (;;) {
    const port = ports.first + Math.floor(Math.random() * ports.count);
    if (handedOut.has(port)) continue;
    handedOut.add(port);
    if ((await isFree(port)) && (await isFree(port + CLUSTER_BUS_OFFSET))) return port;
  }
}

/** Starts a program, which is killed after the test if it has not ended. */
function start(program, args, { env, spawn = childProcess.spawn, ...options } = {}) {
  const child = spawn(program, args, { cwd: root, env: { ...process.env, ...env }, ...options });
  const started = { child, stdout: '', stderr: '', ended: once(child, 'close') };
  for (const stream of ['stdout', 'stderr']) {
    child[stream].on('data', (chunk) => {
      started[stream] += chunk;
    });
  }
  started.kill = async () => {
    child.kill('SIGKILL');
    await started.ended;
  };
  started.says = (pattern) =>
    until(() => {
      const match = pattern.exec(started.stdout + started.stderr);
      if (!match && child.exitCode !== null)
        throw new Error(`${program} ended:\n${started.stdout}${started.stderr}`);
      return match;
    });
  stopLater(started.kill);
  return started;
}

/** Runs a program to its end, which must be a success. */
async function run(program, args, options) {
  const started = start(program, args, options);
  const [code, signal] = await started.ended;
  if (code !== 0)
    throw new Error(`${program} ended with ${code ?? signal}:\n${started.stdout}${started.stderr}`);
  return started;
}

/** Runs `task(RateLimiter, input)` in a new process that must exit by itself, for its result. */
async function inProcess(task, input, { flags = [], env } = {}) {
  const call = `(${task})(require('sliding-limiter'), ${JSON.stringify(input)})`;
  const code = `${call}.then((result) => console.log(JSON.stringify(result)))`;
  const { stdout, stderr } = await run(process.execPath, [...flags, '-e', code], { env });
  return { result: JSON.parse(stdout), stderr };
}

module.exports = { freePort, inProcess, keepPortsApart, run, start };
