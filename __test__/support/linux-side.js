// Windows has no Redis and no signals, so its tests have `platforms/linux-side.js` run their servers.

const { EventEmitter } = require('node:events');
const net = require('node:net');
const { createInterface } = require('node:readline');

const [port, secret] = process.env.TEST_LINUX_SIDE?.split(' ') ?? [];

/** A path as the servers see it. Wine's Z: is Linux's root, and WSL mounts each drive. */
function serverPath(file) {
  if (!port) return file;
  const mount = (_, drive) => (drive === 'Z' ? '' : `/mnt/${drive.toLowerCase()}`);
  return file.replace(/^(\w):/, mount).replaceAll('\\', '/');
}

/** As much of a ChildProcess as the tests use. */
class LinuxProcess extends EventEmitter {
  stdout = new EventEmitter();
  stderr = new EventEmitter();
  exitCode = null;
  #socket = net.connect({ host: '127.0.0.1', port, noDelay: true });
  #signalled = [];

  constructor(program, args, { cwd }) {
    super();
    this.#send({ secret, program, args, cwd: serverPath(cwd) });
    createInterface(this.#socket).on('line', (line) => this.#hear(JSON.parse(line)));
  }

  /** Resolves once the process has been sent the signal. */
  async kill(signal) {
    if (this.#socket.destroyed) return;
    this.#send({ signal });
    await new Promise((resolve) => this.#signalled.push(resolve));
  }

  #send(message) {
    this.#socket.write(`${JSON.stringify(message)}\n`);
  }

  #hear({ event, text, code, signal }) {
    if (event === 'signalled') this.#signalled.shift()?.();
    else if (event === 'close') this.#end(code, signal);
    else this[event].emit('data', text);
  }

  #end(code, signal) {
    this.exitCode = code;
    this.#socket.destroy();
    for (const resolve of this.#signalled.splice(0)) resolve();
    this.emit('close', code, signal);
  }
}

/** The options by which `start` and `run` reach the servers' side. */
const onServerSide = port ? { spawn: (...args) => new LinuxProcess(...args) } : {};

module.exports = { onServerSide, serverPath };
