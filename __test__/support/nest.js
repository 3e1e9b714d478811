require('reflect-metadata');
const { Controller, Get, Module } = require('@nestjs/common');
const { APP_GUARD, NestFactory } = require('@nestjs/core');
const { Throttle, ThrottlerGuard } = require('@nestjs/throttler');
const { client } = require('./apps');
const { stopLater } = require('./cleanup');

/** A Nest app, with its decorators applied by hand. `before` runs ahead of the guard, and `login` is that route's throttle. */
async function serveNest(throttling, { before, handle, login = { limit: 1 }, Guard = ThrottlerGuard } = {}) {
  class Pages {
    home() {
      handle?.();
    }
    login() {}
  }
  const decorate = (method, ...decorators) =>
    Reflect.decorate(
      decorators,
      Pages.prototype,
      method,
      Object.getOwnPropertyDescriptor(Pages.prototype, method),
    );
  decorate('home', Get());
  decorate('login', Get('login'), Throttle({ default: login }));
  Controller()(Pages);
  class App {}
  Module({
    imports: [throttling],
    controllers: [Pages],
    providers: [{ provide: APP_GUARD, useClass: Guard }],
  })(App);
  const app = await NestFactory.create(App, { logger: false, forceCloseConnections: true });
  stopLater(() => app.close());
  if (before) app.use(before);
  await app.listen(0, '127.0.0.1');
  return { app, ask: client(app.getHttpServer().address().port) };
}

module.exports = { serveNest };
