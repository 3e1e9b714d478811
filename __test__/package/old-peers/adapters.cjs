// Prints what the adapter that the argument names does on this app's version of its framework.

const { once } = require('node:events');

const one = { store: 'memory', limit: 1 };
const minute = { ...one, windowInSeconds: 60 };

const jobs = {
  async class() {
    return new (require('sliding-limiter'))(1, 60, { store: 'memory' }).isAllowed('ada');
  },
  async express() {
    const app = require('express')().use(require('sliding-limiter/express').rateLimit(minute));
    const server = app.get('/', (_req, res) => res.end()).listen(0, '127.0.0.1');
    await once(server, 'listening');
    const ask = async () => (await fetch(`http://127.0.0.1:${server.address().port}`)).status;
    const statuses = [await ask(), await ask()];
    server.close().closeAllConnections();
    return statuses;
  },
  async fastify() {
    await require('fastify')().register(require('sliding-limiter/fastify'), minute);
  },
  async fastifyHook() {
    const onRequest = require('sliding-limiter/fastify').concurrencyLimit(one);
    const app = require('fastify')();
    // The inner request comes while the outer one holds the permit.
    app.get('/', { onRequest }, async () => [(await app.inject('/')).statusCode]);
    return (await app.inject('/')).json();
  },
  async nestjs() {
    const { ThrottlerGuard, ThrottlerModule } = require('@nestjs/throttler');
    const storage = new (require('sliding-limiter/nestjs').SlidingStorage)({ store: 'memory' });
    const imports = [ThrottlerModule.forRoot({ throttlers: [{ limit: 1, ttl: 1000 }], storage })];
    const app = { module: class App {}, imports, providers: [ThrottlerGuard] };
    await require('@nestjs/core').NestFactory.createApplicationContext(app, { logger: false });
  },
};

jobs[process.argv[2]]()
  .catch(({ message }) => message)
  .then((result) => console.log(JSON.stringify(result)));
