// What the set-up scripts share: running programs, and installing what is missing.

const { spawnSync } = require('node:child_process');
const { createHash } = require('node:crypto');
const fs = require('node:fs');
const path = require('node:path');

const root = path.join(__dirname, '..');
/** Programs that the scripts installed for this checkout. */
const toolsFolder = path.join(root, '.tools');
const targetFolder = path.resolve(root, process.env.CARGO_TARGET_DIR ?? 'target');

function spawn(program, args, options) {
  // On Windows npm is a batch file.
  return spawnSync(program, args, {
    cwd: root,
    shell: program === 'npm' && process.platform === 'win32',
    ...options,
  });
}

function tryRun(program, args, options) {
  // Output goes to stderr, so that `npm pack --json` stays JSON.
  return spawn(program, args, { stdio: ['ignore', 2, 2], ...options }).status === 0;
}

function fail(message) {
  console.error(message);
  process.exit(1);
}

function run(program, args, options) {
  if (!tryRun(program, args, options)) fail(`Failed: ${[program, ...args].join(' ')}`);
}

/** The program's output, or undefined if it is missing or fails. */
function output(program, args, options) {
  const result = spawn(program, args, { encoding: 'utf8', ...options });
  return result.status === 0 ? result.stdout.trim() : undefined;
}

function runPackageBin(name, bin, args, options) {
  const folder = path.join(root, 'node_modules', name);
  const { bin: bins } = require(path.join(folder, 'package.json'));
  run(process.execPath, [path.join(folder, bins[bin] ?? bins), ...args], options);
}

/** Installs the folder's locked packages, unless they are there. */
function installPackages(folder, { scripts = false } = {}) {
  const cwd = path.join(root, folder);
  const lock = createHash('sha256')
    .update(fs.readFileSync(path.join(cwd, 'package-lock.json')))
    .digest('hex');
  const stamp = path.join(cwd, 'node_modules', '.installed-lock');
  if (fs.existsSync(stamp) && fs.readFileSync(stamp, 'utf8') === lock) return;
  // `npm install` runs the build too, and has the packages in place by then.
  if (
    process.env.npm_lifecycle_event !== 'prepare' ||
    !fs.existsSync(path.join(cwd, 'node_modules/typescript'))
  ) {
    const flags = [
      '--include=dev',
      '--no-dry-run',
      '--no-json',
      '--no-audit',
      '--no-fund',
      '--loglevel=error',
    ];
    run('npm', ['ci', ...flags, `--ignore-scripts=${!scripts}`], { cwd });
  }
  fs.writeFileSync(stamp, lock);
}

/** A folder under .tools, which `fill` fills the first time. Undefined if `fill` returns false. */
function toolFolder(name, fill) {
  const folder = path.join(toolsFolder, name);
  const done = path.join(folder, '.complete');
  if (fs.existsSync(done)) return folder;
  fs.rmSync(folder, { recursive: true, force: true });
  if (fill(folder) === false) return undefined;
  fs.writeFileSync(done, '');
  return folder;
}

/** Installs conda-forge packages under .tools, and returns their bin folder, or undefined. */
function fromCondaForge(name, packages) {
  const folder = toolFolder(name, (prefix) => {
    const conda = ['micromamba', 'mamba', 'conda'].find((program) => output(program, ['--version']));
    if (!conda) return false;
    console.error(`Installing ${packages.join(' ')} from conda-forge into .tools/${name}`);
    const channel = ['--override-channels', '-c', 'conda-forge'];
    return tryRun(conda, ['create', '-y', '-q', '-p', prefix, ...channel, ...packages]);
  });
  return folder && path.join(folder, 'bin');
}

/** Like `fromCondaForge`, for what has no other source. */
function requireFromCondaForge(name, packages) {
  return (
    fromCondaForge(name, packages) ??
    fail(`Could not install ${packages.join(' ')}. It takes micromamba, mamba or conda.`)
  );
}

function withPath(...folders) {
  return { ...process.env, PATH: [...folders, process.env.PATH].join(path.delimiter) };
}

module.exports = {
  fail,
  fromCondaForge,
  installPackages,
  output,
  requireFromCondaForge,
  root,
  run,
  runPackageBin,
  targetFolder,
  toolFolder,
  toolsFolder,
  tryRun,
  withPath,
};
