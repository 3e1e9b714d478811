// Only compiled: each adapter must fit its framework's own types.
import { ThrottlerModule } from '@nestjs/throttler';
import express from 'express';
import { rateLimit as expressRateLimit } from 'express-rate-limit';
import fastify from 'fastify';
import { Hono } from 'hono';
import { concurrencyLimit, rateLimit } from 'sliding-limiter/express';
import { SlidingStore } from 'sliding-limiter/express-rate-limit';
import plugin, { concurrencyLimit as fastifyCap } from 'sliding-limiter/fastify';
import { limitedFetch } from 'sliding-limiter/fetch';
import { concurrencyLimit as honoCap, rateLimit as honoLimit } from 'sliding-limiter/hono';
import { addressKey, type HeaderFormat, headersFor } from 'sliding-limiter/http';
import { SlidingStorage } from 'sliding-limiter/nestjs';

const minute = { limit: 5, windowInSeconds: 60 };

express()
  .use(rateLimit({ ...minute, key: (request) => request.get('x-key') }))
  .use(expressRateLimit({ store: new SlidingStore() }))
  .get('/', (request, response) => void response.json(request.rateLimit?.remaining));

fastify()
  .register(plugin, { ...minute, hook: 'preHandler', refundWhen: (_, reply) => reply.statusCode < 400 })
  .get('/', { config: { rateLimit: minute } }, async (request) => request.rateLimit?.remaining)
  // @ts-expect-error no such hook
  .get('/other', { config: { rateLimit: { hook: 'onSend' } } }, async () => '');

new Hono()
  .use(honoLimit({ ...minute, key: (c) => c.req.header('x-key') }))
  .get('/', (c) => c.text(`${c.get('rateLimit')?.remaining}`));

express().get(
  '/',
  concurrencyLimit({ limit: 5, key: (request) => request.get('x-key') }),
  (request, response) => void response.json(request.permit?.count),
);
const streams = fastifyCap({ limit: 5, key: (request) => request.headers['x-key'] });
fastify().addHook('onRequest', streams).addHook('onClose', streams.close);
fastify({ http2: true }).get<{ Querystring: { q: string } }>(
  '/',
  { preHandler: streams },
  async (request) => [request.query.q, request.permit?.count],
);
new Hono().get('/', honoCap({ limit: 5, key: (c) => c.req.header('x-key') }), (c) =>
  c.text(`${c.get('permit')?.count}`),
);
// @ts-expect-error permits have no window
concurrencyLimit({ limit: 5, windowInSeconds: 60 });

const storage = new SlidingStorage({ prefix: 'nest:' }).on('degraded', (error) => error.code);
ThrottlerModule.forRoot({ throttlers: [], storage });
storage.stats().allowed.toFixed();

const format: HeaderFormat = 'legacy';
rateLimit(minute)
  .limiter.consume(addressKey('::1'))
  .then((decision) => new Response('', { headers: headersFor(decision, format) }));

export const paced: typeof fetch = limitedFetch({
  limits: [{ limit: 100, windowInSeconds: 60, cost: async (request) => (await request.text()).length }],
});
