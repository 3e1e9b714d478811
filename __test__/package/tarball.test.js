// The tarball, installed with no compiler on PATH.

const fs = require('node:fs');
const path = require('node:path');
const { playIncident } = require('../cli/incident');
const { stopLater } = require('../support/cleanup');
const { run } = require('../support/processes');
const { startCluster } = require('../support/topologies');
const { CLIENT_JOBS, runsTheMainJob, SEVEN, tool, useApp } = require('./app');
const { bareEnv } = require('./installs');

const tarball = process.env.TEST_TARBALL;
const app = useApp();
const installed = (...parts) => app.file('node_modules/sliding-limiter', ...parts);
const binary = () => installed('native', fs.readdirSync(installed('native'))[0]);

runsTheMainJob(app);

test('has no install script, and npm warns of nothing', () => {
  const { scripts } = require(installed('package.json'));
  expect(Object.keys(scripts).filter((name) => /(install|prepare)$/.test(name))).toEqual([]);
  expect(app.installLog).not.toMatch(/warn/);
});

test('has small binaries', () => {
  expect(fs.statSync(binary()).size).toBeLessThan(5e6);
  expect(fs.statSync(installed('dist/workerd/engine.wasm')).size).toBeLessThan(200e3);
});

test('holds every file that its docs link to, and every example that they name', () => {
  const docs = fs.readdirSync(installed('docs'), { recursive: true });
  const pages = ['README.md', ...docs.map((name) => `docs/${name}`)];
  const targets = pages
    .filter((page) => page.endsWith('.md'))
    .flatMap((page) => {
      const text = fs.readFileSync(installed(page), 'utf8');
      const links = Array.from(text.matchAll(/\]\(([^):#]+)[#)]/g), ([, link]) =>
        path.join(path.dirname(page), link),
      );
      return [...links, ...(text.match(/\bexamples\/[\w./-]*\w/g) ?? [])];
    });
  expect(targets).toEqual(expect.arrayContaining(['docs/install.md', expect.stringMatching(/^examples/)]));
  expect(targets.filter((target) => !fs.existsSync(installed(target)))).toEqual([]);
});

(process.report.getReport().header.glibcVersionRuntime ? test : test.skip)(
  'needs no glibc after 2.17',
  () => {
    const minors = [...fs.readFileSync(binary(), 'latin1').matchAll(/GLIBC_2\.(\d+)/g)].map(([, minor]) =>
      Number(minor),
    );
    expect(minors.length).toBeGreaterThan(0);
    expect(Math.max(...minors)).toBeLessThanOrEqual(17);
  },
);

test('publint and attw find nothing', async () => {
  expect((await run(tool('publint'), ['run', tarball, '--strict'])).stdout).toContain('All good');
  expect((await run(tool('attw'), [tarball])).stdout).toContain('No problems found');
});

test.each(['c', 'm'])("the adapters fit their frameworks' types in a .%sts file", async (kind) => {
  app.lend(
    '@nestjs/throttler',
    '@types/express',
    '@types/node',
    'express',
    'express-rate-limit',
    'fastify',
    'hono',
  );
  fs.copyFileSync(app.file('frameworks.ts'), app.file(`frameworks.${kind}ts`));
  expect((await app.compile('--noEmit', '--skipLibCheck', `frameworks.${kind}ts`)).stdout).toBe('');
});

test.each(['one server', 'a cluster'])(
  'npx sliding-limiter finds and unblocks an abusive id on %s',
  async (topology) => {
    const cluster = topology === 'a cluster' && (await startCluster());
    const { url } = cluster ? cluster.nodes[1] : app.redis;
    // Offline, or npx would fetch a command that the tarball lacks.
    const env = { ...bareEnv('npx', 'sh'), REDIS_URL: url, npm_config_offline: 'true' };
    const npx = async (...args) =>
      (await run('npx', ['sliding-limiter', ...args], { cwd: app.folder, env })).stdout;
    await playIncident(require(installed()), cluster ? cluster.redis : url, npx);
  },
  120_000,
);

function limitsThroughClient(file) {
  app.lend('ioredis', 'redis');
  return app.limitsOnRedis('node', file);
}

test.each(CLIENT_JOBS)('%s limits on Redis from the wasm entry', (file) =>
  limitsThroughClient(app.onWasm(file)),
);

describe.each([
  ['missing', fs.rmSync, 'Cannot find module'],
  ['damaged', (file) => fs.writeFileSync(file, 'no binary'.repeat(100)), '(ELF|mach-o)'],
])('with the binary %s', (_, spoil, complaint) => {
  beforeEach(() => {
    const file = binary();
    const bytes = fs.readFileSync(file);
    stopLater(() => fs.writeFileSync(file, bytes));
    spoil(file);
  });

  test('memory runs on wasm', async () => {
    expect(await app.printed('node', 'memory.cjs')).toEqual(SEVEN);
  });

  test.each(CLIENT_JOBS)('%s limits on Redis', limitsThroughClient);

  test("a URL gets the loader's complaint, and the remedies", async () => {
    const message = `did not load on ${process.platform}-${process.arch}: .*${complaint}.*Pass the app's own .* client.*git URL`;
    await expect(app.run('node', 'common.cjs')).rejects.toThrow(new RegExp(message));
  });
});
