// Five requests per user in any ten seconds. It runs with or without Redis.
//
//   curl "localhost:3000/api/resource?user=ada"

const express = require('express');
const RateLimiter = require('sliding-limiter');

const limiter = new RateLimiter(5, 10);
const port = process.env.PORT ?? 3000;

express()
  .get('/api/resource', async (request, response) => {
    const attempt = await limiter.isAllowed(request.query.user || 'anonymous');
    const outcome = attempt.allowed
      ? { message: 'Success!' }
      : { error: 'Too Many Requests', limit: limiter.limit };
    response.status(attempt.allowed ? 200 : 429).json({ ...outcome, currentCount: attempt.count });
  })
  .listen(port, process.env.HOST)
  .on('listening', () => console.log(`Listening on port ${port}`))
  .on('error', (error) => {
    console.error(`${error.message}. Set PORT to use another.`);
    process.exitCode = 1;
  });
