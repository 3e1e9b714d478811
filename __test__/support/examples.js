const { client } = require('./apps');
const { freePort, start } = require('./processes');

/** Runs an example server on a Redis. Resolves to its process, and a function that asks it. */
async function startExample(file, server, env) {
  const port = await freePort();
  const app = start(process.execPath, [file], {
    env: { PORT: port, HOST: '127.0.0.1', REDIS_URL: server.url, ...env },
  });
  await app.says(/Listening/);
  return { app, ask: client(port) };
}

module.exports = { startExample };
