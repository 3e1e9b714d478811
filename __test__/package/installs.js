// Installs the package as its users do, in folders outside the checkout.

const fs = require('node:fs');
const path = require('node:path');
const { run } = require('../support/processes');
const { root, tempFolder } = require('../support/util');

/** An environment as a user's shell has it, without what `npm test` adds. */
function userEnv(more) {
  const fromNpm = Object.keys(process.env).filter((name) => /^npm_(?!config_(registry|cache))/.test(name));
  return { ...Object.fromEntries(fromNpm.map((name) => [name, undefined])), ...more };
}

/** The checkout's source files, committed to a new repository. */
async function copyOfSource() {
  const cwd = tempFolder();
  const { stdout } = await run('git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard']);
  for (const file of stdout.split('\0').filter((name) => name && fs.existsSync(path.join(root, name)))) {
    fs.cpSync(path.join(root, file), path.join(cwd, file), { preserveTimestamps: true });
  }
  const author = [
    '-c',
    'user.name=test',
    '-c',
    'user.email=test@example.invalid',
    '-c',
    'commit.gpgsign=false',
  ];
  for (const args of [['init'], ['add', '.'], [...author, 'commit', '-m', 'Source']])
    await run('git', args, { cwd });
  return cwd;
}

/** Sharing the checkout's build folder saves compiling every dependency again. */
const building = () =>
  userEnv({ CARGO_TARGET_DIR: path.resolve(root, process.env.CARGO_TARGET_DIR ?? 'target') });

/** As `building`, with a Rust that denies having the wasm target. */
function buildingWithoutWasm() {
  const bin = tempFolder();
  const shim = `#!/bin/sh\ncase "$*" in *wasm32*) exit 1;; esac\nPATH="\${PATH#*${bin}:}" exec rustc "$@"\n`;
  fs.writeFileSync(path.join(bin, 'rustc'), shim, { mode: 0o755 });
  return { ...building(), PATH: `${bin}:${process.env.PATH}` };
}

async function pack() {
  const cwd = await copyOfSource();
  fs.mkdirSync(path.join(root, '.tools'), { recursive: true });
  fs.symlinkSync(path.join(root, '.tools'), path.join(cwd, '.tools'));
  const { stdout } = await run('npm', ['pack', '--json'], { cwd, env: building() });
  return path.join(cwd, JSON.parse(stdout)[0].filename);
}

/** A PATH with Node and npm, and no compiler. */
function bareEnv() {
  const bin = tempFolder();
  for (const program of ['node', 'npm']) {
    const folder = process.env.PATH.split(path.delimiter).find((one) =>
      fs.existsSync(path.join(one, program)),
    );
    fs.symlinkSync(fs.realpathSync(path.join(folder, program)), path.join(bin, program));
  }
  return userEnv({ PATH: bin });
}

/** A new app with `spec` installed, and the files of consumer/. */
async function appWith(spec, env) {
  const cwd = tempFolder();
  fs.writeFileSync(path.join(cwd, 'package.json'), '{ "private": true }');
  await run('npm', ['install', '--no-audit', '--no-fund', spec], { cwd, env });
  fs.cpSync(path.join(__dirname, 'consumer'), cwd, { recursive: true });
  return cwd;
}

/** Gives the app packages that the checkout has. */
function lend(app, ...names) {
  for (const name of names) {
    const link = path.join(app, 'node_modules', name);
    fs.mkdirSync(path.dirname(link), { recursive: true });
    if (!fs.existsSync(link)) fs.symlinkSync(path.join(root, 'node_modules', name), link);
  }
}

module.exports = { appWith, bareEnv, buildingWithoutWasm, copyOfSource, lend, pack };
