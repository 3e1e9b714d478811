// Packs one tarball with every platform's binary, and tests it under each platform's own Node.
//
//   npm run test:platforms -- [platform...] [--tarball FILE] [-- Jest's arguments]
//
// The platform `here` is the Node that runs this, on any system. The others take Linux x64.

const { spawn } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { createInterface } = require('node:readline');
const { parseArgs } = require('node:util');
const nodes = require('./platforms/nodes');
const { packEveryBinary } = require('./platforms/tarball');
const { unpackTarball } = require('./platforms/tools');
const { fail, installPackages, root, toolsFolder } = require('./shell');
const { provideOpenssl, provideRedis } = require('./toolchains');

const ownLibc = () => (process.report.getReport().header.glibcVersionRuntime ? '-gnu' : '-musl');

/** `binary` is how the name of the one that must load begins. */
const PLATFORMS = {
  windows: { binary: 'win32-x64', open: nodes.underWine },
  musl: { binary: 'linux-x64-musl', open: nodes.onMusl },
  arm64: { binary: 'linux-arm64-gnu', open: nodes.onArm64, isEmulated: true },
  'musl-arm64': { binary: 'linux-arm64-musl', open: nodes.onMuslArm64, isEmulated: true },
  'node-22': { binary: 'linux-x64-gnu', open: nodes.ofVersion('22.24.0') },
  'node-24': { binary: 'linux-x64-gnu', open: nodes.ofVersion('24.24.0') },
  here: {
    binary: `${process.platform}-${process.arch}${process.platform === 'linux' ? ownLibc() : ''}`,
    open: () => ({ command: [process.execPath], env: process.env }),
  },
};

/** The tarball's files with the tests beside them. Being in the checkout, they find its other packages. */
function unpackWithTests(tarball) {
  const folder = path.join(toolsFolder, 'unpacked');
  fs.rmSync(folder, { recursive: true, force: true });
  unpackTarball(tarball, folder);
  const filter = (file) => path.basename(file) !== 'package';
  for (const name of ['__test__', 'jest.config.js'])
    fs.cpSync(path.join(root, name), path.join(folder, name), { recursive: true, filter });
  return folder;
}

/** Resolves to the `address` at which Windows can have Linux start servers. */
async function startLinuxSide() {
  const [program, ...args] = process.platform === 'win32' ? ['wsl', 'node'] : [process.execPath];
  const stdio = ['pipe', 'pipe', 'inherit'];
  const child = spawn(program, [...args, '__test__/platforms/linux-side.js'], { cwd: root, stdio });
  for await (const address of createInterface(child.stdout))
    return { address, stop: () => child.stdin.end() };
  return fail('Could not start Node on Linux, which runs Redis for the tests on Windows.');
}

async function passesOn(name, cwd, jestArgs) {
  const { binary, open, isEmulated } = PLATFORMS[name];
  const scratch = fs.mkdtempSync(path.join(os.tmpdir(), 'sliding-platform-'));
  const { command, env, stop } = open(scratch);
  const linuxSide = binary.startsWith('win32') ? await startLinuxSide() : undefined;
  const [log, results] = ['log', 'json'].map((kind) => path.join(cwd, `${name}.${kind}`));
  const [program, ...args] = [
    ...command,
    path.relative(cwd, require.resolve('jest/bin/jest')),
    ...['--config', '__test__/platforms/jest.config.js', '--json', `--outputFile=${name}.json`, ...jestArgs],
  ];
  console.log(`Testing on ${name}, into ${path.relative(root, log)}`);
  // A file, since Node under Wine cannot write to a pipe of Linux's.
  const file = fs.openSync(log, 'w');
  const jest = spawn(program, args, {
    cwd,
    env: { ...env, TEST_PLATFORM: binary, TEST_EMULATED: isEmulated, TEST_LINUX_SIDE: linuxSide?.address },
    stdio: ['ignore', file, file],
  });
  const [code] = await once(jest, 'exit');
  fs.closeSync(file);
  console.log(`\nOn ${name}:\n${fs.readFileSync(log, 'utf8')}`);
  linuxSide?.stop();
  stop?.();
  fs.rmSync(scratch, { recursive: true, force: true });
  // Wine reports success for a program that was killed.
  return code === 0 && fs.existsSync(results) && require(results).success;
}

async function main() {
  const args = process.argv.slice(2);
  const jestArgs = args.includes('--') ? args.splice(args.indexOf('--')).slice(1) : [];
  const options = { tarball: { type: 'string' } };
  const { values, positionals } = parseArgs({ args, options, allowPositionals: true });
  const known = Object.keys(PLATFORMS);
  const chosen = positionals.length > 0 ? positionals : known;
  if (!chosen.every((name) => known.includes(name))) fail(`The platforms are ${known.join(', ')}.`);

  installPackages('.');
  if (process.platform !== 'win32') {
    provideRedis();
    provideOpenssl();
  }
  const folder = unpackWithTests(values.tarball ?? packEveryBinary());
  const [waiting, failed] = [[...chosen], []];
  async function testInTurn() {
    for (let name = waiting.shift(); name; name = waiting.shift())
      if (!(await passesOn(name, folder, jestArgs))) failed.push(name);
  }
  await Promise.all(Array.from({ length: os.availableParallelism() }, testInTurn));
  if (failed.length > 0) fail(`Failed on ${failed.join(', ')}.`);
  console.log(`Passed on ${chosen.join(', ')}.`);
}

main().catch(fail);
