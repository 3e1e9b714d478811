// The tarball in an app whose frameworks are old. The install itself must not fail with ERESOLVE.

const { useApp } = require('./app');
const { bareEnv } = require('./installs');

// Nest 10 has an install script, which only prints.
const source = () => ({
  spec: process.env.TEST_TARBALL,
  env: { ...bareEnv(), npm_config_ignore_scripts: 'true' },
});
const app = useApp({ template: 'old-peers', source });

test.each([
  ['the class works', 'class', { allowed: true, count: 1 }],
  ['Express 3 is limited', 'express', [200, 429]],
  ['the plugin refuses Fastify 4', 'fastify', expect.stringMatching(/sliding-limiter.*'5\.x' fastify/)],
  ['concurrencyLimit holds on Fastify 4', 'fastifyHook', [429]],
  ['throttler 5 is refused at boot', 'nestjs', expect.stringContaining('@nestjs/throttler 6 or later')],
])('%s', async (_, job, expected) => {
  expect(await app.printed('node', 'adapters.cjs', job)).toEqual(expected);
});
