// A global limit, a stricter route and an exempt one.
//
//   curl -i localhost:3000/search

const app = require('fastify')();

async function main() {
  await app.register(require('sliding-limiter/fastify'), { limit: 100, windowInSeconds: 60 });

  app.get('/', async () => ({ hello: 'world' }));
  app.get('/search', { config: { rateLimit: { limit: 3, windowInSeconds: 10 } } }, async (request) => ({
    searchesLeft: request.rateLimit.remaining,
  }));
  app.get('/health', { config: { rateLimit: false } }, async () => 'ok');

  console.log(`Listening on ${await app.listen({ port: process.env.PORT ?? 3000, host: process.env.HOST })}`);
}

main();
