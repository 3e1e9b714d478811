const fs = require('node:fs');
const path = require('node:path');
const { client, statuses } = require('../support/apps');
const { freePort, run, start } = require('../support/processes');
const { startRedis } = require('../support/redis');
const { inTurn, root, tempFolder, until } = require('../support/util');
const { appWith, bareEnv, buildingWithoutWasm, copyOfSource, lend, pack } = require('./installs');

const BUILD_TIMEOUT_MS = 30 * 60_000;
const SEVEN = [1, 2, 3, 4, 5, 6, 7].map((count) => ({ allowed: count <= 5, count }));
const tool = (name) => path.join(__dirname, 'node_modules/.bin', name);
const ownTool = (name) => path.join(root, 'node_modules/.bin', name);

let [env, app, tarball] = [];
beforeAll(async () => {
  env = { ...bareEnv(), REDIS_URL: (await startRedis()).url };
});
const inApp = (program, ...args) => run(program, args, { cwd: app, env });
const printed = async (...command) => JSON.parse((await inApp(...command)).stdout);
const compile = (...files) =>
  inApp(ownTool('tsc'), '--strict', '--module', 'node16', '--target', 'es2022', ...files);

function runsTheMainJob() {
  test.each(['common.cjs', 'module.mjs'])('runs %s', async (file) => {
    expect(await printed('node', file)).toEqual(SEVEN);
  });

  test.each(['c', 'm'])('compiles and runs typed.%sts with no other types installed', async (kind) => {
    fs.copyFileSync(path.join(app, 'typed.ts'), path.join(app, `typed.${kind}ts`));
    await compile(`typed.${kind}ts`);
    expect(await printed('node', `typed.${kind}js`)).toEqual(SEVEN);
  });

  test("passes a user's Jest suite", async () => {
    const { stderr } = await inApp(ownTool('jest'), '--detectOpenHandles');
    expect(stderr).toContain('2 passed');
    expect(stderr).not.toMatch(/open handle|Warning/);
  });
}

describe('the tarball, with no compiler on PATH', () => {
  const installed = (file) => path.join(app, 'node_modules/sliding-limiter', file);
  const binary = () => installed(`native/${fs.readdirSync(installed('native'))[0]}`);
  beforeAll(async () => {
    tarball = await pack();
    app = await appWith(tarball, env);
  }, BUILD_TIMEOUT_MS);

  runsTheMainJob();

  test('has no install script, and small binaries', () => {
    const { scripts } = require(installed('package.json'));
    expect(Object.keys(scripts).filter((name) => name.endsWith('install'))).toEqual([]);
    expect(fs.statSync(binary()).size).toBeLessThan(5e6);
    expect(fs.statSync(installed('dist/workerd/engine.wasm')).size).toBeLessThan(150e3);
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
    lend(
      app,
      '@nestjs/throttler',
      '@types/express',
      '@types/node',
      'express',
      'express-rate-limit',
      'fastify',
      'hono',
    );
    fs.copyFileSync(path.join(app, 'frameworks.ts'), path.join(app, `frameworks.${kind}ts`));
    expect((await compile('--noEmit', '--skipLibCheck', `frameworks.${kind}ts`)).stdout).toBe('');
  });

  test.each(['common.cjs', 'module.mjs', 'memory.cjs'])('Bun runs %s', async (file) => {
    expect(await printed(tool('bun'), '--no-install', file)).toEqual(SEVEN);
  });

  const bundle = (entry, ...flags) => inApp(ownTool('esbuild'), entry, '--bundle', ...flags);

  test('an esbuild bundle works with the package external', async () => {
    await bundle('common.cjs', '--platform=node', '--external:sliding-limiter', '--outfile=out/external.js');
    expect(await printed('node', 'out/external.js')).toEqual(SEVEN);
  });

  test('bundled whole, memory runs on wasm and Redis says to mark it external', async () => {
    await bundle('common.cjs', 'memory.cjs', '--platform=node', '--outdir=out');
    expect(await printed('node', 'out/memory.js')).toEqual(SEVEN);
    await expect(inApp('node', 'out/common.js')).rejects.toThrow("mark 'sliding-limiter' as external");
  });

  test('the browser build of wasm runs with no Node built-ins or globals', async () => {
    fs.writeFileSync(path.join(app, 'page.mjs'), "export { RateLimiter } from 'sliding-limiter/wasm';");
    const { stdout } = await bundle('page.mjs', '--platform=browser', '--global-name=page');
    const code = `${stdout}; new page.RateLimiter(5, 10, { store: 'memory' }).isAllowed('a')`;
    const globals = { atob, crypto, setTimeout: () => 1 };
    expect(await require('node:vm').runInNewContext(code, globals)).toEqual(SEVEN[0]);
  });

  test('a Hono app is limited inside workerd', async () => {
    lend(app, 'hono');
    const flags = ['--format=esm', '--conditions=workerd', '--loader:.wasm=copy', '--asset-names=[name]'];
    await bundle('worker.mjs', ...flags, '--outdir=edge');
    const port = await freePort();
    fs.writeFileSync(
      path.join(app, 'edge/config.capnp'),
      `using Workerd = import "/workerd/workerd.capnp";
      const config :Workerd.Config = (
        services = [(name = "main", worker = (compatibilityDate = "2025-01-01", modules = [
          (name = "worker.js", esModule = embed "worker.js"), (name = "engine.wasm", wasm = embed "engine.wasm")]))],
        sockets = [(name = "http", address = "127.0.0.1:${port}", http = (), service = "main")]);`,
    );
    start(require('workerd').default, ['serve', 'edge/config.capnp'], { cwd: app });
    const from = (address) => client(port)('/', { headers: { 'cf-connecting-ip': address } });
    expect((await until(() => from('192.0.2.1').catch(() => false))).text).toBe('Cloudflare-Workers: 1 left');
    const responses = await inTurn(3, (index) => from(`192.0.2.${index < 2 ? 1 : 2}`));
    expect(statuses(responses)).toEqual([200, 429, 200]);
    expect(responses[1].headers).toMatchObject({
      'retry-after': expect.any(String),
      'ratelimit-policy': '"2-in-600s";q=2;w=600',
    });
  });

  test("where the binary cannot load, memory runs on wasm and Redis gives the loader's complaint", async () => {
    const cwd = tempFolder();
    fs.cpSync(app, cwd, { recursive: true });
    fs.writeFileSync(binary().replace(app, cwd), 'no binary'.repeat(100));
    expect(JSON.parse((await run('node', ['memory.cjs'], { cwd, env })).stdout)).toEqual(SEVEN);
    const message = new RegExp(
      `did not load on ${process.platform}-${process.arch}: .*(ELF|mach-o).*install it from its git URL`,
    );
    await expect(run('node', ['common.cjs'], { cwd, env })).rejects.toThrow(message);
  });
});

describe('a git URL, built from source by a Rust with no wasm target', () => {
  beforeAll(async () => {
    app = await appWith(`git+file://${await copyOfSource()}`, buildingWithoutWasm());
  }, BUILD_TIMEOUT_MS);

  runsTheMainJob();

  test('the wasm entry says what the build lacked', async () => {
    const code = "new (require('sliding-limiter/wasm'))(1, 1, { store: 'memory' }).ready()";
    await expect(inApp('node', '-e', code)).rejects.toThrow('wasm32-unknown-unknown');
  });
});
