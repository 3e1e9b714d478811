import { Hono } from 'hono';
import { rateLimit } from 'sliding-limiter/hono';

export default new Hono()
  .use(rateLimit({ limit: 2, windowInSeconds: 600, store: 'memory' }))
  .get('/', (c) => c.text(`${navigator.userAgent}: ${c.get('rateLimit').remaining} left`));
