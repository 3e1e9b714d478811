// Real Redis servers on free loopback ports.

const fs = require('node:fs');
const path = require('node:path');
const Redis = require('ioredis');
const { stopLater } = require('./cleanup');
const { onServerSide, serverPath } = require('./linux-side');
const { freePort, start } = require('./processes');
const { tempFolder } = require('./util');

const PROGRAM = process.env.TEST_REDIS_SERVER ?? 'redis-server';

class RedisServer {
  host = '127.0.0.1';
  folder = tempFolder();
  #process;
  #client;

  /** `config` is lines of redis.conf, and `launcher` a command to run it under. It does not run until `start`. */
  constructor(port, { config = [], password, sentinel = false, launcher = [] } = {}) {
    Object.assign(this, { port, password, sentinel, launcher, url: `redis://127.0.0.1:${port}` });
    const common = [`port ${port}`, 'bind 127.0.0.1', `dir ${serverPath(this.folder)}`];
    const storage = sentinel ? [] : ['save ""', 'repl-diskless-sync-delay 0'];
    const login = password ? [`requirepass ${JSON.stringify(password)}`] : [];
    this.configFile = path.join(this.folder, 'redis.conf');
    fs.writeFileSync(this.configFile, `${[...common, ...storage, ...login, ...config].join('\n')}\n`);
  }

  async start() {
    const [program, ...args] = [...this.launcher, PROGRAM, serverPath(this.configFile)];
    this.#process = start(program, [...args, ...(this.sentinel ? ['--sentinel'] : [])], onServerSide);
    await this.#process.says(/ready to accept|\+monitor/i);
    return this;
  }

  get pid() {
    return this.#process.child.pid;
  }

  /** An ioredis client, for looking at the server from outside. */
  get client() {
    if (!this.#client) {
      const { port, password } = this;
      const client = new Redis({ port, password, host: this.host, protocol: 2, enableReadyCheck: false });
      this.#client = client.on('error', () => {});
      stopLater(() => this.#dropClient());
    }
    return this.#client;
  }

  #dropClient() {
    this.#client?.disconnect();
    this.#client = undefined;
  }

  kill() {
    this.#dropClient();
    return this.#process.kill();
  }

  async freeze() {
    await this.#process.child.kill('SIGSTOP');
  }

  async thaw() {
    await this.#process.child.kill('SIGCONT');
  }

  /** One field of INFO. */
  async info(field) {
    return new RegExp(`^${field}:(.*?)\\r`, 'm').exec(await this.client.info('everything'))?.[1];
  }

  /** How often a command has run, and for how many microseconds. */
  async commandStats(command) {
    const [, calls = 0, usec = 0] =
      /calls=(\d+),usec=(\d+)/.exec(await this.info(`cmdstat_${command}`)) ?? [];
    return { calls: Number(calls), usec: Number(usec) };
  }

  /** Connections besides that of `client`. */
  async otherClients() {
    await this.client.ping();
    return Number(await this.info('connected_clients')) - 1;
  }
}

async function stoppedRedis(options) {
  return new RedisServer(await freePort(), options);
}

async function startRedis(options) {
  return (await stoppedRedis(options)).start();
}

/** How the system says that nothing listens on a port. Windows words it in several ways. */
const REFUSED = process.platform === 'win32' ? '.*refused' : 'Connection refused';

module.exports = { REFUSED, startRedis, stoppedRedis };
