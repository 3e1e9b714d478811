// Finds or installs the programs that builds and tests need beyond Node and Rust.

const fs = require('node:fs');
const path = require('node:path');
const { fail, fromCondaForge, output, toolsFolder, tryRun, withPath } = require('./shell');

/** The newest Rust for which conda-forge has the libraries for wasm, Linux arm64 and macOS. */
const CONDA_RUST = '1.94.0';

function hasTarget(target) {
  const folder = output('rustc', ['--print', 'target-libdir', '--target', target]);
  return folder !== undefined && fs.existsSync(folder);
}

/**
 * An environment whose cargo builds for `target`, or undefined. It asks rustup for a missing target,
 * and downloads a second Rust only with `install`.
 */
function rustFor(target, { install }) {
  if (hasTarget(target)) return process.env;
  const name = `rust-${target}`;
  if (!fs.existsSync(path.join(toolsFolder, name, '.complete'))) {
    console.error(`Rust has no ${target} target; asking rustup for it`);
    if (output('rustup', ['target', 'add', target]) !== undefined && hasTarget(target)) return process.env;
    if (!install) return undefined;
  }
  const bin = fromCondaForge(name, [`rust=${CONDA_RUST}`, `rust-std-${target}=${CONDA_RUST}`]);
  return bin && withPath(bin);
}

function runApt(...args) {
  const [program, ...start] = process.getuid?.() === 0 ? ['apt-get'] : ['sudo', 'apt-get'];
  const env = { ...process.env, DEBIAN_FRONTEND: 'noninteractive' };
  return tryRun(program, [...start, '-qq', ...args], { env });
}

function installWithApt(name) {
  return output('apt-get', ['--version']) !== undefined && runApt('update') && runApt('install', '-y', name);
}

/** Puts `program` on this process's PATH. Each of `sources` names its package for one manager. */
function provide(program, { conda, apt, brew }) {
  const isThere = () =>
    (process.env.PATH ?? '').split(path.delimiter).some((it) => fs.existsSync(path.join(it, program)));
  if (isThere()) return;
  console.error(`No ${program} on PATH; getting one through a package manager`);
  // conda-forge first: it needs no root, and starts no system service.
  const bin = conda && fromCondaForge(program, [conda]);
  if (bin) process.env.PATH += `${path.delimiter}${bin}`;
  else if (!(brew && tryRun('brew', ['install', brew])) && apt) installWithApt(apt);
  if (!isThere()) fail(`Could not install ${program}. Install it, and run this again.`);
}

function provideRedis() {
  provide('redis-server', { conda: 'redis-server', apt: 'redis-server', brew: 'redis' });
}

function provideOpenssl() {
  provide('openssl', { conda: 'openssl', apt: 'openssl', brew: 'openssl' });
}

/** Unpacks Debian's package and does not install it, which would start a service. */
function unpackFromApt(name, cwd, settings = []) {
  fs.mkdirSync(cwd, { recursive: true });
  if (!tryRun('apt-get', ['-qq', ...settings, 'download', name], { cwd })) return false;
  return tryRun('dpkg-deb', ['-x', fs.readdirSync(cwd).find((file) => file.endsWith('.deb')), '.'], { cwd });
}

function provideTwemproxy() {
  const folder = path.join(toolsFolder, 'nutcracker');
  process.env.PATH += `${path.delimiter}${path.join(folder, 'usr/sbin')}`;
  const runs = () => output('nutcracker', ['--version']) !== undefined;
  if (runs()) return;
  fs.rmSync(folder, { recursive: true, force: true });
  const unpack = () => unpackFromApt('nutcracker', folder);
  const isUnpacked = output('apt-get', ['--version']) && (unpack() || (runApt('update') && unpack()));
  if (isUnpacked && !runs()) installWithApt('libyaml-0-2');
  provide('nutcracker', { brew: 'nutcracker' });
}

module.exports = {
  CONDA_RUST,
  installWithApt,
  provide,
  provideOpenssl,
  provideRedis,
  provideTwemproxy,
  rustFor,
  unpackFromApt,
};
