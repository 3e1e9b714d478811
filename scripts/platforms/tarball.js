// Builds every platform's binary on Linux x64, and packs them into one tarball.

const fs = require('node:fs');
const path = require('node:path');
const { fail, output, root, run, runPackageBin, targetFolder } = require('../shell');
const { crossCompiling, unpackTarball } = require('./tools');

const folder = path.join(targetFolder, 'cross');
const packageFolder = path.join(folder, 'package');
const nativeFolder = path.join(packageFolder, 'native');

const STD_FROM_SOURCE = { RUSTC_BOOTSTRAP: '1', CARGO_UNSTABLE_BUILD_STD: 'std' };

function write(file, text) {
  fs.mkdirSync(path.dirname(file), { recursive: true });
  // A newer file would make cargo build again.
  if (!fs.existsSync(file)) fs.writeFileSync(file, text);
}

/** The release workflow has the same command. A target's suffix is the oldest glibc that it takes. */
function buildWithZig(target, env) {
  const args = ['build', '--platform', '--release', '--binary-only', '--target', target, '--cross-compile'];
  const folders = ['--target-dir', folder, '--output-dir', nativeFolder];
  runPackageBin('@napi-rs/cli', 'napi', [...args, ...folders], { env: { ...crossCompiling(), ...env } });
}

/** With MinGW, since Microsoft's libraries are only on Windows. napi's command would look for those. */
function buildForWindows() {
  const target = 'x86_64-pc-windows-gnu';
  // napi insists on linking with Node here, though the binary looks up each function as it loads.
  const LIBNODE_PATH = path.join(folder, 'empty-libnode');
  write(path.join(LIBNODE_PATH, 'libnode.dll'), '');
  write(path.join(LIBNODE_PATH, 'libnode.a'), '!<arch>\n');
  const env = { ...crossCompiling(), ...STD_FROM_SOURCE, LIBNODE_PATH };
  run('cargo', ['zigbuild', '--release', '--target', target, '--target-dir', folder], { env });
  const library = path.join(folder, target, 'release/sliding_limiter.dll');
  fs.copyFileSync(library, path.join(nativeFolder, 'sliding-limiter.win32-x64-gnu.node'));
}

/**
 * Apple's frameworks are only on macOS, so the linker gets stubs that say no more than where they will be.
 * napi has the loader look up whatever the linker did not find.
 */
function buildForMacos(cpu) {
  const frameworks = path.join(folder, 'framework-stubs');
  for (const name of ['CoreFoundation', 'Security']) {
    const stub = [
      '--- !tapi-tbd',
      'tbd-version: 4',
      'targets: [ x86_64-macos, arm64-macos ]',
      `install-name: '/System/Library/Frameworks/${name}.framework/Versions/A/${name}'`,
      '...',
    ];
    write(path.join(frameworks, `${name}.framework/${name}.tbd`), `${stub.join('\n')}\n`);
  }
  const env = { CARGO_ENCODED_RUSTFLAGS: `-Lframework=${frameworks}` };
  buildWithZig(`${cpu}-apple-darwin`, env);
}

function pack(cwd, ...flags) {
  const args = ['pack', '--json', '--pack-destination', folder, ...flags];
  const report = output('npm', args, { cwd, stdio: ['ignore', 'pipe', 2] }) ?? fail('Could not pack.');
  return path.join(folder, JSON.parse(report)[0].filename);
}

/** Returns the tarball's path. The checkout's own `native/` gets no foreign binary, which would go stale. */
function packEveryBinary() {
  fs.rmSync(packageFolder, { recursive: true, force: true });
  fs.mkdirSync(folder, { recursive: true });
  unpackTarball(pack(root), packageFolder);
  buildWithZig('aarch64-unknown-linux-gnu.2.17');
  for (const cpu of ['x86_64', 'aarch64']) {
    buildWithZig(`${cpu}-unknown-linux-musl`, STD_FROM_SOURCE);
    buildForMacos(cpu);
  }
  buildForWindows();
  const tarball = pack(packageFolder, '--ignore-scripts');
  console.log(`${path.relative(root, tarball)} has ${fs.readdirSync(nativeFolder).join(', ')}`);
  return tarball;
}

module.exports = { packEveryBinary };
